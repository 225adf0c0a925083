"""An optional embedder adds to ranking, and nothing ever waits long for it."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import memshard
from memshard.testing import Server

# Only the model knows that the code word means the ferry.
QUERY, MEANT = "qzx", "We took the ferry."
NOTES = ["My kettle broke.", MEANT, "The exam is on Friday.", "I planted tulips."]


class Endpoint(ThreadingHTTPServer):
    """Model "name-size" gives random vectors of that size, the same for QUERY and MEANT."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.seen = []
        self.answering = threading.Event()
        self.answering.set()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answering.wait(30)
        model, data = request["model"], []
        for index, text in enumerate(request["input"]):
            self.server.seen.append((model, text))
            seed = list((model + (MEANT if text == QUERY else text)).encode())
            vector = np.random.default_rng(seed).normal(size=int(model.split("-")[1]))
            data.append({"index": index, "embedding": vector.tolist()})
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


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
            server.flags = flags(endpoint, model)
            server.restart()
            wait_until_meant_is_found(ana)
    assert [model for model, text in endpoint.seen if text == MEANT] == models[:3]


def test_recall_falls_back_to_keywords_and_says_so_while_the_endpoint_hangs(endpoint):
    endpoint.answering.clear()
    with Server(flags=flags(endpoint, "one-256")) as server, server.client() as client:
        ana = client.user("ana")
        ana.remember([*NOTES, "The DSN is postgres://app:FAKE-pw-4471@db.invalid/shop"])

        found = ana.recall("ferry")

        assert (found.messages[0].content, found.degraded) == (MEANT, ["embedder"])
        with pytest.raises(memshard.UnavailableError, match="embedder"):
            ana.recall("ferry", strict=True, timeout=1)
        endpoint.answering.set()
        wait_until_meant_is_found(ana)
    assert "FAKE-pw" not in str(endpoint.seen) and "db.invalid" in str(endpoint.seen)
