"""Everything that configures a shard's engine, gathered from the parts that own it."""

import argparse
from dataclasses import dataclass, field
from typing import Any

from memshard.common.settings import load, setting
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.recall.embedder_settings import EmbedderSettings
from memshard.shard.storage.storage import StorageSettings


@dataclass(frozen=True)
class MemorySettings:
    cache_mb: float = setting(
        1024.0,
        "The most memory for scopes' working sets, for each shard. Analysed words take up to a "
        "quarter as much again, and at most 64 MB.",
    )
    archive_timeout_s: float = setting(
        1.0, "How long a recall waits for archived items before it answers without their quotes."
    )

    def __post_init__(self) -> None:
        if not (self.cache_mb > 0 and self.archive_timeout_s > 0):
            raise InvalidArgumentError("--cache-mb and --archive-timeout-s must be above 0")


@dataclass(frozen=True)
class EngineSettings:
    memory: MemorySettings = field(default_factory=MemorySettings)
    learn: LearnSettings = field(default_factory=LearnSettings)
    embedder: EmbedderSettings = field(default_factory=EmbedderSettings)
    storage: StorageSettings = field(default_factory=StorageSettings)

    @property
    def parts(self) -> tuple[object, ...]:
        return tuple(vars(self).values())


ENGINE_SETTINGS = (MemorySettings, LearnSettings, EmbedderSettings, StorageSettings)


def load_engine_settings(flags: argparse.Namespace | None = None) -> EngineSettings:
    parts: list[Any] = [load(part, flags) for part in ENGINE_SETTINGS]
    return EngineSettings(*parts)
