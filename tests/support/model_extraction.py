"""Runs the model extractor alone, over HTTP, against a scripted model."""

from datetime import datetime
from functools import cache

from memshard.shard.learn.learners import open_learners
from memshard.shard.learn.proposals import Batch, Turn
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes

AT = datetime.fromisoformat("2025-03-04T00:30+09:00")


@cache
def defaults():
    return Schema.load(), Themes.load()


def learners_for(model, **settings):
    endpoint = {"model_url": model.url, "model_name": "scripted"} if model else {}
    return open_learners(LearnSettings(**endpoint, **settings), *defaults())


def turn(text, role="user", speaker="ana", id="m1"):
    return Turn(id, role, speaker, text, AT)


async def extract(model, *turns, known=(), earlier=(), decisions=(), **settings):
    turns = [turn(t, id=f"m{n}") if isinstance(t, str) else t for n, t in enumerate(turns, 1)]
    learners = learners_for(model, **settings)
    try:
        return await learners.extractor.extract(Batch(turns, earlier, known, decisions))
    finally:
        await learners.close()
