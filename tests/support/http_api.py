"""Plain HTTP to a test server, with nothing between the test and the bytes."""

import http.client
import json
from dataclasses import dataclass


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    @property
    def error(self):
        return json.loads(self.body)["error"]

    @property
    def refusal(self):
        return self.status, self.error["reason"]


class Http:
    def __init__(self, address, tls=None):
        self.address = address
        self._tls = tls

    def send(self, method, path, body=None, headers=None):
        if self._tls:
            connection = http.client.HTTPSConnection(self.address, timeout=60, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self.address, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post(self, operation, request, headers=None, key=None):
        """`request` is a dict, or the body itself."""
        body = json.dumps(request).encode() if isinstance(request, dict) else request
        sent = {"Content-Type": "application/json", **(headers or {})}
        if key:
            sent["Authorization"] = f"Bearer {key}"
        return self.send("POST", f"/v1/{operation}", body, sent)
