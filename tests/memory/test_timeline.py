"""The timeline against a model that simply replays all statements in time order."""

from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.protos import memory_pb2 as pb
from memshard.protos.scopes import scope_key
from memshard.shard.memory import timeline
from memshard.shard.memory.fact_input import draft_fact
from memshard.shard.memory.forgetting import forget
from memshard.shard.memory.schema import Schema
from memshard.shard.memory.scope import Language, Scope
from memshard.shard.memory.themes import Themes
from memshard.shard.memory.times import stamp
from memshard.shard.recall.lexicon import Lexicon

LANGUAGE = Language(Lexicon.load(), Schema.load(), Themes.load())
KEY = scope_key("default", "user", "ana")


class Rows(dict):
    def scan(self, prefix, after=b""):
        return iter(sorted(row for row in self.items() if row[0][:1] == prefix and row[0] > after))

    def commit(self, ledger):
        self.update(ledger.changes)
        self[b"h"] = ledger.header.SerializeToString()
        for row in [row for row, value in self.items() if value is None]:
            del self[row]
        ledger.changes = {}


def cities_at(scope, at_s):
    return [entry.read().object for entry in scope.facts if entry.holds(at_s)]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    said=st.dictionaries(st.integers(1, 30), st.sampled_from(["Ghent", "Porto", "Oslo"])),
    data=st.data(),
)
def test_city_at_any_time_is_the_last_one_said_and_not_forgotten(said, data):
    rows = Rows()
    scope = Scope(KEY, rows, LANGUAGE, None)
    remembered = {}
    for at_s in data.draw(st.permutations(list(said))):
        scope.messages.add(pb.Message(id=str(at_s), role="user", content="x", at=stamp(at_s)))
        source = pb.Source(message_id=str(at_s), at=stamp(at_s))
        draft = draft_fact(scope.facts, "ana", "lives_in", said[at_s], source=source, now=stamp(0))
        timeline.state(scope.facts, draft)
        remembered[at_s] = said[at_s]
        rows.commit(scope.ledger)
        if data.draw(st.integers(0, 3)) == 0:
            gone = data.draw(st.sampled_from(sorted(remembered)))
            forget(scope, str(gone))
            del remembered[gone]
            rows.commit(scope.ledger)

    reloaded = Scope(KEY, rows, LANGUAGE, None)
    list(reloaded.load())
    for at_s in range(32):
        expected = [remembered[then] for then in sorted(remembered) if then <= at_s][-1:]
        assert cities_at(scope, at_s) == cities_at(reloaded, at_s) == expected
    for facts in scope.facts.timelines.values():
        assert [e.read().superseded_by for e in facts] == [e.id for e in facts[1:]] + [""]
