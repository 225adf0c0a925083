"""The LangGraph store, beside LangGraph's own and inside a compiled graph."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from memshard.client.integrations.langgraph import MemshardStore
from memshard.testing import Server

FILTERS = [
    None,
    {"colour": "red"},
    {"size": {"$gte": 2, "$lt": 4}},
    {"size": {"$ne": 1}, "colour": {"$eq": "blue"}},
    {"box": {"tags": ["a", "b"]}},
    {"absent": None},
]


@pytest.fixture(scope="module")
def own_client():
    """A search above the user's place reads the whole tenant, so these tests have their own."""
    with Server() as server, server.client(timeout=60) as client:
        yield client


def random_op(rng):
    namespace = tuple(rng.choices(["a", "ab", "書"], k=rng.randint(1, 3)))[: rng.randint(1, 3)]
    key = rng.choice(["k", "a", ""])
    value = {
        "colour": rng.choice(["red", "blue"]),
        "size": rng.randint(0, 5),
        "box": {"tags": rng.choice([["a", "b"], []]), "lid": None, "serial": 2**60 + 1},
    }
    prefix = namespace[: rng.randint(0, 2)]
    return rng.choice(
        [
            PutOp(namespace, key, value),
            PutOp(namespace, key, value, index=rng.choice([False, ["colour"]])),
            PutOp(namespace, key, None),
            GetOp(namespace, key),
            SearchOp(prefix, rng.choice(FILTERS), 100, query=rng.choice([None, "red"])),
        ]
    )


def comparable(result):
    if isinstance(result, list):
        return sorted(map(comparable, result), key=lambda item: item[:2])
    return result and (result.namespace, result.key, result.value)


@pytest.mark.parametrize(("seed", "user_at"), [(1, 0), (2, 1), (3, 2)])
async def test_generated_operations_give_what_the_in_memory_store_gives(own_client, seed, user_at):
    for scope in list(own_client.scopes()):
        scope.erase()
    rng = random.Random(seed)
    ours, theirs = MemshardStore(own_client, user_at=user_at), InMemoryStore()
    for step in range(100):
        ops = [random_op(rng) for _ in range(rng.randint(1, 3))]
        results = ours.batch(ops) if step % 2 else await ours.abatch(ops)
        assert list(map(comparable, results)) == list(map(comparable, theirs.batch(ops))), ops

    # InMemoryStore goes on listing a namespace that is empty, so compare with a copy of its items.
    live = InMemoryStore()
    for item in theirs.search((), limit=1000):
        live.put(item.namespace, item.key, item.value)
    for options in [
        {},
        {"prefix": ("a",)},
        {"prefix": ("*", "ab"), "suffix": ("a",)},
        {"suffix": ("*", "書")},
        {"max_depth": 2, "offset": 1, "limit": 4},
    ]:
        assert ours.list_namespaces(**options) == live.list_namespaces(**options)
    pages = [it for start in range(0, 100, 7) for it in ours.search((), limit=7, offset=start)]
    assert comparable(pages) == comparable(live.search((), limit=1000))


def test_a_query_ranks_by_meaning_and_never_finds_a_replaced_value(client, user):
    store, namespace = MemshardStore(client, user_at=0), (user.id, "notes")
    store.put(namespace, "pet", {"text": "Has a parrot"})
    store.put(namespace, "pet", {"text": "Has a dog called Miso"})
    store.put(namespace, "job", {"text": "Works as an accountant"})
    found = store.search(namespace, query="puppy or parrot")
    assert [it.value["text"] for it in found] == ["Has a dog called Miso", "Works as an accountant"]
    assert found[0].score > found[1].score


@pytest.mark.parametrize("index", [False, ["absent"]])
def test_an_item_that_is_not_indexed_comes_last_and_has_no_score(client, user, index):
    def embed(texts):
        return [[1.0, text.count("dog")] for text in texts]

    for store in (
        InMemoryStore(index={"dims": 2, "embed": embed}),
        MemshardStore(client, user_at=0),
    ):
        store.put((user.id,), "job", {"text": "Works as an accountant"})
        store.put((user.id,), "pet", {"text": "Has a dog"})
        store.put((user.id,), "hidden", {"text": "A dog"}, index=index)
        found = [(it.key, it.score is None) for it in store.search((user.id,), query="dog")]
        assert found == [("pet", False), ("job", False), ("hidden", True)]


def test_pages_of_a_query_hold_each_item_once_in_the_order_of_the_whole(client, user):
    store = MemshardStore(client, user_at=0)
    for n in range(12):
        store.put((user.id,), str(n), {"text": ["a dog", "rain"][n % 2]}, None if n % 3 else False)
    search = partial(store.search, (user.id,), query="dog")
    pages = [it.key for start in range(0, 12, 5) for it in search(limit=5, offset=start)]
    assert pages == [it.key for it in search(limit=20)]
    assert len(set(pages)) == 12


def test_an_update_keeps_the_time_of_creation_until_the_item_is_deleted(client, user):
    store, items = MemshardStore(client, user_at=0), []
    for value in [{"n": 1}, {"n": 2}, {"n": 3}, None, {"n": 4}]:
        store.put((user.id,), "k", value)
        items.append(store.get((user.id,), "k"))
    first, _, third, _, again = items
    assert first.created_at == third.created_at < third.updated_at < again.created_at


def test_a_put_replaces_a_value_that_was_dated_by_a_clock_that_ran_ahead(client, user):
    store = MemshardStore(client, user_at=0)
    store.put((user.id,), "k", {"n": 1})
    (record,) = (it for it in user.export() if "message" in it)
    user.erase()
    user.import_records([{"message": record["message"] | {"at": "2099-01-01T00:00:00+00:00"}}])
    store.put((user.id,), "k", {"n": 2})
    assert store.get((user.id,), "k").value == {"n": 2}


def test_a_bad_operation_is_a_value_error_as_in_the_in_memory_store(client, user):
    conditions = (MatchCondition("prefix", (user.id,)), MatchCondition("infix", ("a",)))
    for store in (InMemoryStore(), MemshardStore(client, user_at=0)):
        store.put((user.id,), "k", {"n": 1})
        for op in ["get", SearchOp((user.id,), {"n": {"$in": [1]}}), ListNamespacesOp(conditions)]:
            with pytest.raises(ValueError, match=r"operation|\$in|match.type"):
                store.batch([op])


def test_racing_puts_leave_one_value(client, user):
    store = MemshardStore(client, user_at=0)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: store.put((user.id,), "k", {"n": n}), range(32)))
    assert len(list(user.messages())) == 1
    assert store.get((user.id,), "k").value["n"] in range(32)


def test_a_read_refreshes_the_time_to_live_unless_told_not_to(client, user):
    store = MemshardStore(client, user_at=0, ttl={"default_ttl": 5})
    store.put((user.id,), "k", {"n": 1})
    first = next(user.messages()).expires_at
    store.get((user.id,), "k", refresh_ttl=False)
    assert next(user.messages()).expires_at == first
    store.get((user.id,), "k")
    assert next(user.messages()).expires_at > first


async def test_a_compiled_graph_remembers_across_runs_until_the_user_is_erased(client, user):
    class State(TypedDict):
        said: str
        known: list[str]

    def node(state: State, *, store: BaseStore):
        namespace = ("memories", user.id)
        known = [it.value["text"] for it in store.search(namespace, query=state["said"])]
        store.put(namespace, state["said"], {"text": state["said"]})
        return {"known": known}

    builder = StateGraph(State).add_node(node).add_edge(START, "node")
    graph = builder.compile(store=MemshardStore(client, user_at=1))
    assert graph.invoke({"said": "I play the oboe"})["known"] == []
    assert (await graph.ainvoke({"said": "my instrument?"}))["known"] == ["I play the oboe"]
    user.erase()
    assert graph.invoke({"said": "my instrument?"})["known"] == []


def test_the_place_of_the_user_must_be_chosen(client):
    with pytest.raises(TypeError, match="user_at"):
        MemshardStore(client)


def test_items_moved_to_the_right_place_go_with_their_users_erase(client, user):
    shared = f"memories-{user.id}"
    old, new = MemshardStore(client, user_at=0), MemshardStore(client, user_at=1)
    old.put((shared, user.id), "pet", {"text": "Has a dog"})
    while items := old.search((shared,), limit=100):
        for item in items:
            new.put(item.namespace, item.key, item.value)
            old.delete(item.namespace, item.key)
    assert new.get((shared, user.id), "pet").value == {"text": "Has a dog"}
    user.erase()
    assert old.search((shared, user.id)) == new.search((shared, user.id)) == []
