"""An optional embedder adds to ranking, and nothing ever waits long for it."""

import time

import pytest

import memshard
from memshard.testing import Server
from support.embedding_server import Embeddings

# Only the model knows that these words mean the same.
QUERY, MEANT = "zorbling", "We won the quaffle."
NOTES = ["My kettle broke.", MEANT, "The exam is on Friday.", "I planted tulips."]


@pytest.fixture
def endpoint():
    with Embeddings() as served:
        yield served


def flags(endpoint, model):
    return ["--embedder-url", endpoint.url, "--embedder-model", model]


def wait_until_meant_is_found(user):
    for _ in range(200):
        if found := user.recall(QUERY).messages:
            assert found[0].content == MEANT
            return
        time.sleep(0.1)
    pytest.fail("the embedder's vectors never arrived")


def test_another_embedder_of_any_size_embeds_again_and_the_same_one_does_not(endpoint):
    models = ["one-256", "two-256", "two-384", "two-384"]
    with Server(flags=flags(endpoint, models[0])) as server, server.client() as client:
        ana = client.user("ana")
        ana.remember(NOTES, learn="off")
        wait_until_meant_is_found(ana)
        for model in models[1:]:
            server.flags, endpoint.size = flags(endpoint, model), int(model[-3:])
            server.restart()
            wait_until_meant_is_found(ana)
    assert [model for model, text in endpoint.inputs if text == MEANT] == models[:3]


def test_recall_falls_back_to_keywords_and_says_so_while_the_endpoint_hangs(endpoint):
    endpoint.hold()
    with Server(flags=flags(endpoint, "one-256")) as server, server.client() as client:
        ana = client.user("ana")
        ana.remember([*NOTES, "The DSN is postgres://app:FAKE-pw-4471@db.invalid/shop"])

        found = ana.recall("quaffle")

        assert (found.messages[0].content, found.degraded) == (MEANT, ["embedder"])
        with pytest.raises(memshard.UnavailableError, match="embedder"):
            ana.recall("quaffle", strict=True, timeout=1)
        endpoint.release()
        wait_until_meant_is_found(ana)
    assert "FAKE-pw" not in str(endpoint.inputs) and "db.invalid" in str(endpoint.inputs)
