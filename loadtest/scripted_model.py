"""An OpenAI-compatible server on loopback that answers from a script and keeps what it was sent."""

import json
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

USAGE = {"prompt_tokens": 700, "completion_tokens": 40}


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: dict[str, Any]

    @property
    def system(self) -> Any:
        return self.body["messages"][0]["content"]

    @property
    def data(self) -> Any:
        return json.loads(self.body["messages"][-1]["content"])

    @property
    def said(self) -> str:
        return " ".join(turn["text"] for turn in self.data.get("turns", ()))

    def id_of(self, object: str) -> Any:
        """The id under which the known fact with this object was offered."""
        return next(id for id, fact in self.data["known"].items() if fact.endswith(f"| {object}"))


Step = Response | str | Callable[[Request], Response | str]


def says(content: object, finish_reason: str = "stop", **message: object) -> Response:
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response({"object": "chat.completion", "choices": [choice], "usage": USAGE})


def fails(status: int, message: str = "no", **headers: str) -> Response:
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message}}, status, headers)


def answer(
    *facts: object, retractions: Sequence[object] = (), episodes: Sequence[object] = ()
) -> str:
    return json.dumps({"facts": facts, "retractions": retractions, "episodes": episodes})


class ScriptedModel:
    """A step of the script is a Response, the content of one, or a function of the Request.

    Steps are used in order, and `otherwise` after them.
    """

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._steps: deque[Step] = deque()
        self._open = threading.Event()
        self.reset()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.flags = ["--model-url", self.url, "--model-name", "scripted"]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self) -> None:
        self.release()
        self.requests.clear()
        self._steps.clear()
        self.otherwise: Step = answer()

    def script(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def hold(self) -> None:
        """Take requests, but answer none until `release`."""
        self._open.clear()

    def release(self) -> None:
        self._open.set()

    def respond(self, request: Request) -> Response:
        step = self._steps.popleft() if self._steps else self.otherwise
        self.requests.append(request)
        self._open.wait(120)
        step = step(request) if callable(step) else step
        return says(step) if isinstance(step, str) else step

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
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

    def log_message(self, format: str, *args: object) -> None:
        pass
