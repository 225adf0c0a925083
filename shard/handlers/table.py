"""The handler of each operation that is one step on one scope. The service adds the others."""

from collections.abc import Callable
from typing import Any

from memshard.shard.handlers import (
    episodes,
    facts,
    jobs,
    messages,
    profiles,
    ratings,
    sharing,
    transfer,
)
from memshard.shard.handlers.policy import Policy
from memshard.shard.memory.scope import Scope

Handler = Callable[[Scope, Any, Policy], Any]

HANDLERS: dict[str, Handler] = {
    "Remember": messages.remember,
    "GetMessage": messages.get_message,
    "ListMessages": messages.list_messages,
    "UpdateMessage": messages.update_message,
    "Forget": messages.forget,
    "GetProfile": profiles.get_profile,
    "UpdateProfile": profiles.update_profile,
    "ListProfileVersions": profiles.list_profile_versions,
    "CompileProfile": profiles.compile_profile,
    "AddFact": facts.add_fact,
    "GetFact": facts.get_fact,
    "CorrectFact": facts.correct_fact,
    "UpdateFact": facts.update_fact,
    "ListFacts": facts.list_facts,
    "WalkGraph": facts.walk_graph,
    "ReviewFact": facts.review_fact,
    "AddEpisode": episodes.add_episode,
    "UpdateEpisode": episodes.update_episode,
    "ListEpisodes": episodes.list_episodes,
    "ListJobs": jobs.list_jobs,
    "RetryJob": jobs.retry_job,
    "RateRecall": ratings.rate_recall,
    "ListRatings": ratings.list_ratings,
    "Export": transfer.export,
    "Import": transfer.import_records,
    "JoinShared": sharing.join_shared,
    "ForgetAuthor": sharing.forget_author,
}
