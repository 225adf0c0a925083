import pytest

from memshard.shard.recall.lexicon import Lexicon


@pytest.fixture(scope="session")
def lexicon():
    return Lexicon.load()
