"""An OpenAI-compatible chat endpoint on loopback that answers "Noted, thanks.", also streamed."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOL_CALL = {"id": "t1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
_SAID_BY_MODEL = {
    "tools": {"tool_calls": [TOOL_CALL]},
    "declining": {"refusal": "I cannot."},
    "speaking": {"audio": {"id": "a1", "data": "A" * 2_000_000, "transcript": "Noted, thanks."}},
    "dating": {"content": '{"day": "2026-03-01"}'},
}


class _Handler(BaseHTTPRequestHandler):
    """The model "refusing" answers 400, and "breaking" fails mid-stream."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.prompts.append(request["messages"])
        self.send_response(400 if request["model"] == "refusing" else 200)
        kind = "text/event-stream" if request.get("stream") else "application/json"
        self.send_header("Content-Type", kind)
        self.end_headers()
        body = _events(request["model"]) if request.get("stream") else _whole(request["model"])
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _whole(model):
    said = _SAID_BY_MODEL.get(model, {"content": "Noted, thanks."})
    return json.dumps({"choices": [{"index": 0, "message": {"role": "assistant", **said}}]})


def _events(model):
    deltas = [{"role": "assistant", "content": "Noted,"}, {"content": " thanks."}]
    if model == "tools":
        deltas = [
            {"tool_calls": [{"index": 0, "id": "t1", "function": {"name": "weather"}}]},
            *({"tool_calls": [{"index": 0, "function": {"arguments": it}}]} for it in "{}"),
        ]
    elif model in _SAID_BY_MODEL:
        deltas = [_SAID_BY_MODEL[model]]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"error": {"message": "gone"}} if model == "breaking" else {"choices": []})
    return "".join(f"data: {it}\n\n" for it in [*map(json.dumps, chunks), "[DONE]"])


@contextlib.contextmanager
def chat_server():
    """Yields the server, with its `url` and the `prompts` that it was sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.prompts = f"http://127.0.0.1:{server.server_port}/v1", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
