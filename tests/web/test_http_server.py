"""The HTTP port of servers with other settings: keys, TLS, limits and ports."""

import contextlib
import os
import socket
import ssl
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from memshard.protos.errors import UnavailableError
from memshard.testing import Server
from support.cluster import free_port, write_certificate
from support.http_api import Http

ADMIN = "dummy-admin-key-0123456789abcdef"
ANA = {"kind": "user", "id": "ana"}
HELLO = {"scope": ANA, "messages": [{"content": "My locker word is plumtree93."}]}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = write_certificate(tmp_path_factory.mktemp("tls"))
    certificate, key = folder / "tls.crt", folder / "tls.key"
    flags = ["--tls-cert", str(certificate), "--tls-key", str(key), "--tenant-calls-per-s", "20"]
    with Server(flags=flags, env={"MEMSHARD_ADMIN_KEY": ADMIN}) as server:
        server.api = Http(server.http_address, ssl.create_default_context(cafile=certificate))
        yield server


def new_key(api, **request):
    return api.post("create_key", request, key=ADMIN).json


def test_a_server_with_keys_wants_one_for_every_operation_but_not_for_its_pages(secured):
    api = secured.api
    paths = api.send("GET", "/openapi.json").json["paths"]
    for operation in (path.removeprefix("/v1/") for path in paths):
        assert api.post(operation, {}).refusal == (401, "UNAUTHENTICATED")
    assert api.post("recall", {}, key="wrong").headers["WWW-Authenticate"] == "Bearer"
    assert api.send("GET", "/").status == api.send("GET", "/healthz").status == 200


def test_roles_tenants_allowed_scopes_and_revocation_hold_over_http(secured):
    api = secured.api
    writer = new_key(api, tenant="one", role="write", allow=[ANA])
    reader, stranger = (new_key(api, tenant=it, role="read")["secret"] for it in ("one", "two"))
    assert api.post("remember", HELLO, key=writer["secret"]).json["stored"] == 1
    assert len(api.post("list_messages", {"scope": ANA}, key=reader).json["messages"]) == 1
    assert api.post("list_messages", {"scope": ANA}, key=stranger).json["messages"] == []
    assert api.post("remember", HELLO, key=reader).refusal == (403, "PERMISSION_DENIED")
    assert api.post("erase", {"scope": ANA | {"id": "ben"}}, key=writer["secret"]).status == 403
    assert api.post("revoke_key", {"id": writer["key"]["id"]}, key=ADMIN).json["revoked"]
    assert api.post("remember", HELLO, key=writer["secret"]).status == 401


def test_a_server_with_keys_answers_to_any_name_but_invites_no_other_origin(secured):
    named = {"Host": "memory.example", "Origin": "https://pages.example"}
    assert secured.api.post("list_scopes", {}, named, key=ADMIN).status == 200
    preflight = secured.api.send("OPTIONS", "/v1/recall", headers=named)
    assert preflight.status == 405
    assert "Access-Control-Allow-Origin" not in preflight.headers


def test_the_rate_limit_says_when_to_come_back(secured):
    key = new_key(secured.api, tenant="busy", role="read")["secret"]
    replies = (secured.api.post("get_profile", {"scope": ANA}, key=key) for _ in range(2000))
    refused = next(reply for reply in replies if reply.status != 200)
    assert refused.refusal == (429, "OVERLOADED")
    assert refused.headers["Retry-After"] == "1"


def test_broken_requests_leave_no_user_text_in_the_log(secured):
    secured.api.post("remember", b'{"plumtree93": 1}', key=ADMIN)
    secured.api.send("GET", "/plumtree93", headers={"Content-Length": "plumtree93"})
    assert "plumtree93" not in secured.log


def test_a_chosen_port_that_is_taken_stops_the_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = Server(flags=["--http-port", str(taken.getsockname()[1])])
        with pytest.raises(UnavailableError, match="cannot listen on --http-port"), server:
            pass


@contextlib.contextmanager
def two_ports():
    """Yields a free port, and a socket that holds the one after it."""
    for _ in range(100):
        with socket.create_server(("127.0.0.1", 0)) as second:
            port = second.getsockname()[1] - 1
            try:
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield port, second
            return


def first_line(data, *flags):
    command = [sys.executable, "-m", "memshard", "serve", "--data", data, *map(str, flags)]
    env = {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline().strip()
        process.terminate()
        process.communicate()
    return line


def test_http_takes_the_next_port_or_else_a_free_one_unless_it_is_off(tmp_path):
    announced = "memshard console and HTTP API: http://127.0.0.1:"
    with two_ports() as (port, next_port):
        assert int(first_line(tmp_path, "--port", port).removeprefix(announced)) != port + 1
        next_port.close()
        assert first_line(tmp_path, "--port", port) == f"{announced}{port + 1}"
    assert first_line(tmp_path, "--port", 0, "--no-http").startswith("memshard is serving")


def test_a_call_refused_before_the_router_is_counted_once_like_any_other():
    port = free_port()
    with Server(flags=["--metrics-port", str(port)]) as server:
        api = Http(server.http_address)
        assert api.post("remember", b"{not JSON").status == 400
        assert api.post("remember", {}).status == 400
        text = Http(f"127.0.0.1:{port}").send("GET", "/metrics").body.decode()
    (count,) = (
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if "call_errors" in sample.name and sample.labels["method"] == "Remember"
    )
    assert count == 2
