import json
import os
import re
import socket
import subprocess
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest

from memshard.router.http import BODY_BYTES
from memshard.router.router import OPERATIONS
from support.http_api import Http

BIG = 2**53 + 1
INVALID = (400, "INVALID_ARGUMENT")


@pytest.fixture
def api(server):
    return Http(server.http_address)


@pytest.fixture
def scope(user):
    return {"kind": "user", "id": user.id}


def test_what_http_stores_the_sdk_reads_and_recalls_alike(api, scope, user):
    messages = [{"id": "m1", "content": "I moved to Porto. 週末は陶芸 🙂"}]
    stored = api.post("remember", {"scope": scope, "messages": messages, "learn": "wait"}).json
    assert (stored["message_ids"], stored["stored"]) == (["m1"], 1)
    assert user.message("m1").content == messages[0]["content"]
    found = api.post("recall", {"scope": scope, "query": "Porto", "explain": True}).json
    assert [(it["object"], it["state"]) for it in found["facts"]] == [("Porto", "current")]
    assert found["messages"][0]["score"] == pytest.approx(
        user.recall("Porto").messages[0].score, abs=1e-5
    )
    assert found["explanations"][0]["signals"]
    assert found["degraded"] == found["shared"] == []


def test_json_fields_are_real_json_and_keep_every_digit(api, scope, user):
    metadata = {"n": BIG, "huge": 10**30 + 1, "one": 1.0, "x_json": '{"a": 1}', "in": [{"a": None}]}
    parts = [{"type": "text", "text": "hello"}]
    messages = [{"id": "m", "parts": parts, "metadata": metadata}, {"metadata": {"n": BIG - 1}}]
    assert api.post("remember", {"scope": scope, "messages": messages}).status == 200
    request = {"scope": scope, "filter": {"where": {"n": BIG}}}
    (message,) = api.post("list_messages", request).json["messages"]
    assert repr(message["metadata"]) == repr(user.message("m").metadata) == repr(metadata)
    assert message["parts"] == parts
    assert "content" not in message


def test_zero_differs_from_unset_and_null_is_unset(api, scope, user):
    user.remember("My boat is called Tern.", learn="off")
    request = {"scope": scope, "query": "boat"}
    assert api.post("recall", request | {"limit": 0}).json["messages"] == []
    assert len(api.post("recall", request | {"limit": None, "filter": None}).json["messages"]) == 1


def test_a_write_sent_again_with_its_request_id_is_stored_once(api, scope, user):
    request = {"scope": scope, "request_id": "r1", "messages": [{"content": "Hello."}]}
    assert api.post("remember", request).json == api.post("remember", request).json
    assert len(list(user.messages())) == 1


def test_an_export_imports_as_it_came(api, scope, user, client):
    user.remember({"content": "I moved to Porto.", "metadata": {"n": BIG}}, learn="wait")
    user.add_episode("Ran a marathon")
    user.update_profile(attributes={"n": BIG})
    exported = api.post("export", {"scope": scope}).json["records"]
    copy = {"kind": "org", "id": user.id}
    assert api.post("import", {"scope": copy, "records": exported}).json["stored"] == len(exported)
    assert repr(list(client.org(user.id).messages())) == repr(list(user.messages()))
    assert client.org(user.id).profile().attributes == {"n": BIG}


def test_a_large_body_goes_in_and_out_whole(api, scope):
    content = "é " * 300_000
    request = {"scope": scope, "messages": [{"id": "m", "content": content}], "learn": "off"}
    body = json.dumps(request).encode()
    in_chunks = (body[start : start + 50_000] for start in range(0, len(body), 50_000))
    assert api.post("remember", in_chunks).status == 200
    assert api.post("get_message", {"scope": scope, "id": "m"}).json["content"] == content


@pytest.mark.parametrize(
    ("operation", "body", "cause"),
    [
        ("recall", b"{", "not valid JSON"),
        ("recall", b"[]", "Expected `object`"),
        ("recall", b"", "scope.kind"),
        ("recall", b'{"query": "\xff"}', "UTF-8"),
        ("recall", b'{"query": "\\ud800"}', "not valid JSON"),
        ("recall", b'{"filter": {"where": {"a": "\xff"}}}', "UTF-8"),
        ("recall", b'{"filter": {"where": ' + b"[" * 100_000, "nested"),
        ("recall", {"maxTokens": 5}, "unknown field `maxTokens`"),
        ("recall", {"limit": -1}, "$.limit"),
        ("recall", {"limit": 2**32}, "$.limit"),
        ("recall", {"limit": "5"}, "$.limit"),
        ("recall", {"min_score": 1e300}, "min_score"),
        ("remember", {"messages": [{"content": 5}]}, "$.messages[0].content"),
        ("remember", {"messages": [{"metadata": "{}"}]}, "must be a JSON object"),
        ("remember", {"messages": [{}] * 1001}, "1,000"),
        ("remember", {"messages": [{}] * 100_000}, "length"),
        ("remember", {"learn": "later"}, "background, wait, off"),
        ("list_facts", {"as_of": "2024-01-01", "history": True}, "only one of"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_cause(api, scope, operation, body, cause):
    reply = api.post(operation, {"scope": scope} | body if isinstance(body, dict) else body)
    assert reply.refusal == INVALID
    assert cause in reply.error["message"]


def test_each_kind_of_error_has_its_status(api, scope, user):
    user.remember({"id": "m", "content": "One."})
    user.update_profile(name="Ana")
    other = {"scope": scope, "messages": [{"id": "m", "content": "Two."}]}
    stale = {"scope": scope, "name": "Bea", "if_version": 0}
    assert api.post("get_fact", {"scope": scope, "id": "none"}).refusal == (404, "NOT_FOUND")
    assert api.post("remember", other).refusal == (409, "ALREADY_EXISTS")
    assert api.post("update_profile", stale).refusal == (409, "VERSION_CONFLICT")
    assert api.post("recal", {}).refusal == (404, "NOT_FOUND")
    assert api.post("list_scopes", {}, {"memshard-timeout-ms": "soon"}).refusal == INVALID
    assert api.post("list_scopes", {}, {"Content-Encoding": "gzip"}).status == 415
    assert api.send("GET", "/v1/erase").headers["Allow"] == "POST"
    assert api.send("GET", "/console/../http.py").status == 404


def test_a_body_past_the_limit_is_refused_before_it_is_sent(api):
    assert api.post("remember", b"", {"Content-Length": str(BODY_BYTES + 1)}).status == 413


def test_a_client_that_waits_for_leave_to_send_gets_it(api):
    host, port = api.address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(
            b"POST /v1/list_scopes HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            b"Content-Type: application/json\r\nContent-Length: 2\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{}")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "pages.example"}, 403),
        ({"Host": "127.0.0.1.pages.example:7471"}, 403),
        ({"Host": "localhost.pages.example"}, 403),
        ({"Host": "0.0.0.0:7471"}, 403),
        ({"Host": "unix:7471"}, 403),
        ({"Host": "pages.example", "Origin": "http://pages.example"}, 403),
        ({"Origin": "http://pages.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ],
    ids=str,
)
def test_a_keyless_server_refuses_what_a_foreign_page_could_send(api, scope, user, headers, status):
    user.remember("Keep this.", learn="off")
    assert api.post("erase", {"scope": scope}, headers).status == status
    assert len(list(user.messages())) == 1


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1", "[::1]:7471"])
def test_a_keyless_server_answers_to_loopback_names_on_any_forwarded_port(api, host):
    assert api.post("list_scopes", {}, {"Host": host, "Origin": f"http://{host}"}).status == 200


def test_the_openapi_document_is_valid_and_describes_real_replies(api, scope, user):
    document = api.send("GET", "/openapi.json").json
    openapi_spec_validator.validate(document)
    assert len(document["paths"]) == len(OPERATIONS)
    assert all(path["post"]["description"] for path in document["paths"].values())
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    user.remember("I moved to Porto. I got married last week.", learn="wait")
    requests = {
        "recall": {"scope": scope, "query": "Porto", "explain": True, "filter": {"where": {}}},
        "export": {"scope": scope},
        "list_jobs": {"scope": scope},
        "get_cluster": {},
    }
    for operation, request in requests.items():
        described = document["paths"][f"/v1/{operation}"]["post"]
        reply = api.post(operation, request).json
        for part, value in (
            (described["requestBody"], request),
            (described["responses"]["200"], reply),
        ):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": document["components"]})


def test_the_curl_examples_of_the_page_run(api, user):
    page = (Path(__file__).parents[2] / "docs/http.md").read_text("utf-8")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S))
    script = script.replace("127.0.0.1:7471", api.address).replace('"ana"', f'"{user.id}"')
    env = {"PATH": os.environ["PATH"]}
    printed = subprocess.check_output(["sh", "-ec", script], env=env, text=True)
    assert '"object":"Porto"' in printed
    assert next(user.messages()).metadata == {"ticket": BIG}
