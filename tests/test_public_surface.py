"""The names that programs rely on, used as the first example of the product uses them."""

from datetime import UTC, datetime

import pytest

import memshard


def test_a_first_program_works_as_written(user):
    when = datetime(2025, 4, 2, 8, 15, tzinfo=UTC)
    said = {"role": "user", "content": "I moved to Porto.", "at": when, "id": "m1"}
    user.remember([said], conversation="c1", learn="wait")

    found = user.recall("where does she live?", limit=10, max_tokens=1500)

    [message], [fact] = found.messages, found.facts
    assert (message.id, message.content, message.at) == ("m1", "I moved to Porto.", when)
    assert (fact.subject, fact.predicate, fact.object) == (user.id, "lives_in", "Porto")
    assert 0 < message.score <= 1 and "Porto" in found.text and "Porto" in found.profile.narrative
    assert found.degraded == []
    assert user.add_fact("lives_in", "Porto", at=when).id == fact.id
    assert [f.id for f in user.facts(as_of=when)] == [f.id for f in user.facts(history=True)]

    user.forget("m1")
    assert list(user.messages()) == []
    assert user.erase().facts == 1
    with pytest.raises(memshard.MemshardError):
        user.forget("m1")
