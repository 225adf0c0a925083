"""The one place that chooses between rules and a model."""

from collections.abc import Sequence

from memshard.protos import memory_pb2
from memshard.shard.learn.model_endpoint import Endpoint
from memshard.shard.learn.model_extractor import ModelExtractor
from memshard.shard.learn.narrative import Narrative, Narrator
from memshard.shard.learn.proposals import Extractor
from memshard.shard.learn.rule_extractor import RuleExtractor
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes


class Learners:
    def __init__(self, extractor: Extractor, narrator: Narrator, endpoint: Endpoint | None) -> None:
        self.extractor = extractor
        self.uses_model = endpoint is not None
        self.narrates_at_once = narrator.is_template
        self._narrator = narrator
        self._endpoint = endpoint

    def narrate_at_once(
        self, profile: memory_pb2.Profile, subject: str, facts: Sequence[memory_pb2.Fact]
    ) -> Narrative:
        """The template's narrative, which is all that `narrate` gives if `narrates_at_once`."""
        return self._narrator.by_template(profile, facts)

    async def narrate(
        self, profile: memory_pb2.Profile, subject: str, facts: Sequence[memory_pb2.Fact]
    ) -> Narrative:
        """`facts` are current, about the subject and best first. Raises ExtractionError."""
        return await self._narrator.narrate(profile, subject, facts)

    async def close(self) -> None:
        if self._endpoint:
            await self._endpoint.close()


def open_learners(settings: LearnSettings, schema: Schema, themes: Themes) -> Learners:
    """Reads the files that the settings name. It connects to nothing, and needs no event loop."""
    endpoint = Endpoint(settings) if settings.model_url else None
    extractor: Extractor = (
        ModelExtractor(settings, endpoint, schema, themes)
        if endpoint
        else RuleExtractor(schema, themes)
    )
    return Learners(extractor, Narrator(settings, schema, endpoint), endpoint)
