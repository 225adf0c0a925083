"""An OpenAI-compatible server on loopback that answers from a script and keeps what it was sent."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 700, "completion_tokens": 40}


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def data(self):
        return json.loads(self.body["messages"][-1]["content"])

    @property
    def said(self):
        return " ".join(turn["text"] for turn in self.data.get("turns", ()))

    def id_of(self, object):
        """The id under which the known fact with this object was offered."""
        return next(id for id, fact in self.data["known"].items() if fact.endswith(f"| {object}"))


def says(content, finish_reason="stop", **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response({"object": "chat.completion", "choices": [choice], "usage": USAGE})


def fails(status, message="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message}}, status, headers)


def fact(predicate, object, quote, **more):
    stated = {"subject": "I", "predicate": predicate, "object": object}
    return {**stated, "quote": quote, "confidence": 0.9, **more}


def retraction(id, quote):
    return {"fact": id, "quote": quote, "confidence": 0.9}


def episode(summary, quote, **more):
    return {"summary": summary, "quote": quote, "confidence": 0.9, **more}


def answer(*facts, retractions=(), episodes=()):
    return json.dumps({"facts": facts, "retractions": retractions, "episodes": episodes})


class ScriptedModel:
    """A step of the script is a Response, the content of one, or a function of the Request.

    Steps are used in order, and `otherwise` after them.
    """

    def __init__(self):
        self.requests = []
        self._steps = deque()
        self._open = threading.Event()
        self.reset()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.flags = ["--model-url", self.url, "--model-name", "scripted"]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.release()
        self.requests.clear()
        self._steps.clear()
        self.otherwise = answer()

    def script(self, *steps):
        self._steps.extend(steps)

    def hold(self):
        """Take requests, but answer none until `release`."""
        self._open.clear()

    def release(self):
        self._open.set()

    def respond(self, request):
        step = self._steps.popleft() if self._steps else self.otherwise
        self.requests.append(request)
        self._open.wait(120)
        step = step(request) if callable(step) else step
        return says(step) if isinstance(step, str) else step

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.model.respond(Request(self.path, dict(self.headers), body))
        raw = response.body
        raw = raw if isinstance(raw, bytes) else json.dumps(raw).encode()
        try:
            self.send_response(response.status)
            for name, value in {"Content-Type": "application/json", **response.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(raw)))
            self.end_headers()
            self.wfile.write(raw)
        except ConnectionError:
            pass  # The caller gave up, or was killed, while the reply was held.

    def log_message(self, *_):
        pass
