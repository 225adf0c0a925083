"""The users of a speed run: copies of real dialogues, and endless questions and turns for them."""

import random
import statistics
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from memshard.loadtest.datasets import Scope, evidence_share
from memshard.loadtest.harness import CONCURRENCY, for_each, require
from memshard.loadtest.target import Target

BULK_IN_FLIGHT = 4


class Users:
    def __init__(self, dialogues: Sequence[Scope], count: int, prefix: str) -> None:
        self.dialogues = dialogues
        self.by_id = {f"{prefix}-{n}": dialogues[n % len(dialogues)] for n in range(count)}
        asked = [(id, q.text) for id, scope in self.by_id.items() for q in scope.questions]
        random.Random(0).shuffle(asked)
        self.questions = cycle(asked)
        """A user and a question. No pair comes again before all have been asked."""
        self.turns = self._turns()
        """A user and the text of a turn that is new to them."""

    @property
    def originals(self) -> list[str]:
        """One user for each dialogue."""
        return list(self.by_id)[: len(self.dialogues)]

    async def load(self, target: Target) -> None:
        """Store each dialogue as its first speaker's, and wait until it has been learned from."""

        async def load_one(id: str) -> None:
            user, messages = target.client.user(id), all_messages(self.by_id[id])
            # The summary is written last, so a kept user that has one is whole.
            if not (await user.profile()).summary:
                await user.update_profile(name=messages[0].get("name"), time_zone="UTC")
                await user.remember(messages, learn="wait")
                await user.update_profile(summary="Chats with a friend every week or two.")

        await for_each(self.by_id, load_one, BULK_IN_FLIGHT)
        await target.settle()

    async def check_answers(self, target: Target) -> tuple[float, str]:
        """The evidence recall@10, and what an average answer holds."""
        shares, sizes = [], []

        async def ask(asked: tuple[str, Any]) -> None:
            id, question = asked
            found = await target.client.user(id).recall(question.text, strict=True)
            require(found.profile.version and found.text, "a recall lacks its profile or text")
            shares.append(evidence_share(question, [message.id for message in found.messages]))
            sizes.append(
                (len(found.messages), len(found.facts), len(found.episodes), len(found.text))
            )

        asked = [(id, question) for id in self.originals for question in self.by_id[id].questions]
        await for_each(asked, ask, CONCURRENCY)
        means = map(statistics.fmean, zip(*sizes, strict=True))
        shape = "{:.1f} messages, {:.1f} facts, {:.1f} episodes, {:,.0f} characters of text"
        return statistics.fmean(shares), f"{shape.format(*means)}; {len(shares):,} questions"

    def _turns(self) -> Iterator[tuple[str, str]]:
        # Another dialogue's turns, so that there is something to learn.
        texts = [cycle([m["content"] for m in scope.messages]) for scope in self.dialogues]
        choose, ids = random.Random(1).randrange, list(self.by_id)
        while True:
            number = choose(len(ids))
            yield ids[number], next(texts[(number + 1) % len(texts)])


def all_messages(scope: Scope) -> list[dict[str, Any]]:
    return [
        message | {"conversation": name}
        for name, messages in scope.conversations.items()
        for message in messages
    ]
