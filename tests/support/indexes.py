"""Either kind of index behind the same three calls."""

from datetime import UTC, datetime

from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.text_index import TextIndex

AT = datetime(2025, 6, 18, 12, tzinfo=UTC)  # a Wednesday


def add(index, text, *, role="user", speaker="", conversation="", at=AT):
    if isinstance(index, TextIndex):
        return index.add(text)
    return index.add(text, role=role, speaker=speaker, conversation=conversation, at=at)


def build(lexicon, texts, kind=MessageIndex):
    """Each of `texts` is a string, or a string and keywords for `add`."""
    index = kind(lexicon)
    for text in texts:
        text, keywords = (text, {}) if isinstance(text, str) else text
        add(index, text, **keywords)
    return index


def _now(index):
    return {} if isinstance(index, TextIndex) else {"now": AT.timestamp()}


def search(lexicon, index, text, limit=10, *, embedding=None, **options):
    query = lexicon.query(text)
    query.embedding = embedding
    return index.search(query, limit, **_now(index), **options)


def explain(lexicon, index, text, positions):
    return index.explain(lexicon.query(text), positions, **_now(index))
