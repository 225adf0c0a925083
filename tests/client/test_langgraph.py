"""The LangGraph store, beside LangGraph's own and inside a compiled graph."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, PutOp, SearchOp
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
    store, namespace = MemshardStore(client), (user.id, "notes")
    store.put(namespace, "pet", {"text": "Has a parrot"})
    store.put(namespace, "pet", {"text": "Has a dog called Miso"})
    store.put(namespace, "job", {"text": "Works as an accountant"})
    found = store.search(namespace, query="puppy or parrot")
    assert [it.value["text"] for it in found] == ["Has a dog called Miso", "Works as an accountant"]
    assert found[0].score > found[1].score


def test_racing_puts_leave_one_value(client, user):
    store = MemshardStore(client)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: store.put((user.id,), "k", {"n": n}), range(32)))
    assert len(list(user.messages())) == 1
    assert store.get((user.id,), "k").value["n"] in range(32)


def test_a_read_refreshes_the_time_to_live_unless_told_not_to(client, user):
    store = MemshardStore(client, ttl={"default_ttl": 5})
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
