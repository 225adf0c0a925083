"""The rule extractor without a server, and its proposals in a form short enough for a table."""

from datetime import datetime
from functools import cache

from memshard.shard.learn.proposals import Batch, Triple, Turn
from memshard.shard.learn.rule_extractor import RuleExtractor
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.themes import Themes

AT = datetime.fromisoformat("2025-03-04T00:30+09:00")


@cache
def extractor():
    return RuleExtractor(Schema.load(), Themes.load())


def turn(text, *, role="user", speaker="Ana", id="m"):
    return Turn(id, role, speaker, text, AT)


async def extract(*texts, known=(), earlier=()):
    turns = [turn(t, id=f"m{i}") if isinstance(t, str) else t for i, t in enumerate(texts)]
    return await extractor().extract(Batch(turns, earlier, [Triple(*triple) for triple in known]))


def brief(found):
    """ "~" marks a past fact, "?" one for review, "-" a retraction. Ana is left unnamed."""

    def line(mark, item):
        subject = "" if item.subject == "Ana" else f"{item.subject}: "
        return f"{mark}{subject}{item.predicate} {item.object}".strip()

    facts = {line("~" * f.past + "?" * (f.confidence < 0.7), f) for f in found.facts}
    return facts | {line("-", retraction) for retraction in found.retractions}


def table(text):
    """Rows of "sentence => proposal; proposal"."""
    rows = (row.split(" => ") for row in text.strip().splitlines())
    return [(said, set(expected.split("; "))) for said, expected in rows]
