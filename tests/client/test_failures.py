"""Retries, deadlines, degrading and what goes on the wire, against servers that misbehave."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.sdk.trace import TracerProvider

import memshard
from memshard.protos import errors
from memshard.protos import memory_pb2 as pb
from memshard.protos.stream_pb2 import Calls, Replies, Reply
from memshard.testing import Server

HANG = object()


class ScriptedRouter(grpc.GenericRpcHandler):
    """Answers each call, unary or batched, with the next of `script`, then with empty replies."""

    def __init__(self):
        self.script = []
        self.bodies, self.times, self.metadata = [], [], []
        self.released = threading.Event()

    def service(self, details):
        if details.method.endswith("/Exchange"):
            return grpc.stream_stream_rpc_method_handler(self._exchange)
        return grpc.unary_unary_rpc_method_handler(self._unary)

    def _next(self, body, metadata):
        self.bodies.append(body)
        self.times.append(time.monotonic())
        self.metadata.append(metadata)
        outcome = self.script.pop(0) if self.script else b""
        if outcome is HANG:
            self.released.wait()
            return b""
        return outcome

    def _unary(self, body, context):
        outcome = self._next(body, dict(context.invocation_metadata()))
        if isinstance(outcome, bytes):
            return outcome
        wait = str(outcome.retry_after_ms)
        context.set_trailing_metadata(
            [(errors.REASON_KEY, outcome.reason), (errors.RETRY_AFTER_KEY, wait)]
        )
        return context.abort(outcome.code, str(outcome))

    def _exchange(self, frames, context):
        context.send_initial_metadata(())
        for call in (call for frame in frames for call in Calls.FromString(frame).calls):
            metadata = dict(context.invocation_metadata(), traceparent=call.trace)
            outcome = self._next(call.body, metadata)
            reply = Reply(id=call.id, body=outcome if isinstance(outcome, bytes) else b"refused")
            if not isinstance(outcome, bytes):
                reply.reason, reply.retry_after_ms = outcome.reason, outcome.retry_after_ms
            yield Replies(replies=[reply]).SerializeToString()


@pytest.fixture(scope="module")
def certificate():
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private, signed.public_bytes(pem)


@pytest.fixture
def router(certificate):
    scripted = ScriptedRouter()
    with ThreadPoolExecutor(4) as threads:
        server = grpc.server(threads, [scripted])
        scripted.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        credentials = grpc.ssl_server_credentials([certificate])
        scripted.tls_address = f"localhost:{server.add_secure_port('127.0.0.1:0', credentials)}"
        server.start()
        yield scripted
        scripted.released.set()
        server.stop(0).wait()


@pytest.fixture
def dead_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_a_write_is_retried_under_one_request_id_and_after_the_hinted_wait(connect, router):
    router.script = [errors.UnavailableError("x"), errors.OverloadedError("x", retry_after_ms=200)]
    ana = connect(router.address).user("ana")
    ana.remember("hello")
    ana.remember("hello")
    ids = [pb.RememberRequest.FromString(body).request_id for body in router.bodies]
    assert len(ids) == 4
    assert "" != ids[0] == ids[1] == ids[2] != ids[3]
    assert router.times[2] - router.times[1] >= 0.2


@pytest.mark.parametrize(
    "error",
    [
        errors.DiskFullError("x"),
        errors.DataLossError("x"),
        errors.MemshardError("x"),
        errors.OverloadedError("x", retry_after_ms=3_600_000),
    ],
    ids=lambda error: error.reason,
)
def test_what_no_retry_can_mend_in_time_fails_a_write_and_degrades_a_recall(connect, router, error):
    router.script = [error] * 3
    ana = connect(router.address).user("ana")
    with pytest.raises(type(error)) as raised:
        ana.remember("hello")
    assert raised.value.retry_after_ms == error.retry_after_ms
    lost = ["data_loss"] if error.reason == "DATA_LOSS" else []
    assert ana.recall("hello").degraded == ["cluster", *lost]
    with pytest.raises(type(error)):
        ana.recall("hello", strict=True)
    assert len(router.bodies) == 3


@pytest.mark.parametrize("kind", [errors.UnauthenticatedError, errors.PermissionDeniedError])
def test_a_refused_key_is_never_taken_for_an_empty_memory(connect, router, kind):
    router.script = [kind("x")]
    with pytest.raises(kind):
        connect(router.address).user("ana").recall("hello")


def test_without_a_server_a_recall_is_empty_and_logged_and_a_write_raises(
    connect, dead_address, caplog
):
    client = connect(dead_address, timeout=0.3)
    ana = client.user("private-name")
    found = ana.recall("private query", also=[client.org("acme")])
    assert (found.text, found.messages, found.degraded) == ("", [], ["cluster"])
    assert found.shared[0].facts == []
    assert "recall is empty" in caplog.text
    assert "private" not in caplog.text
    with pytest.raises((errors.UnavailableError, errors.DeadlineExceededError)):
        ana.remember("hello", learn="wait")


def test_a_server_that_hangs_degrades_a_recall_and_fails_a_write(connect, router):
    router.script = [HANG, HANG]
    ana = connect(router.address, recall_timeout=0.2).user("ana")
    assert ana.recall("hello").degraded == ["cluster"]
    with pytest.raises(errors.DeadlineExceededError):
        ana.remember("hello", timeout=0.2)


def test_a_partial_recall_is_logged_without_the_scopes_name(connect, router, caplog):
    router.script = [pb.RecallResponse(text="some", degraded=["org:acme"]).SerializeToString()]
    assert connect(router.address).user("ana").recall("x").text == "some"
    assert "partial" in caplog.text
    assert "acme" not in caplog.text


def test_the_key_from_the_environment_and_the_callers_trace_are_sent(connect, router, monkeypatch):
    monkeypatch.setenv("MEMSHARD_API_KEY", "dummy-key\n")
    ana = connect(router.address).user("ana")
    ana.profile()
    with TracerProvider().get_tracer("test").start_as_current_span("turn") as span:
        # A runner keeps the context in which it first ran, so this needs one of its own.
        with memshard.Client(router.address) as client:
            client.user("ana").profile()
        asyncio.run(profile_of(memshard.AsyncClient(router.address)))
    ids = span.get_span_context()
    untraced, *traced = router.metadata
    assert untraced["authorization"] == "Bearer dummy-key"
    assert not untraced.get("traceparent")
    assert [it["traceparent"][:52] for it in traced] == [
        f"00-{ids.trace_id:032x}-{ids.span_id:016x}"
    ] * 2


async def profile_of(client):
    async with client:
        return await client.user("ana").profile()


def test_tls_trusts_the_given_authority_and_no_other(connect, router, certificate, tmp_path):
    (tmp_path / "ca.pem").write_bytes(certificate[1])
    assert connect(router.tls_address, tls=tmp_path / "ca.pem").user("ana").profile().version == 0
    with pytest.raises((errors.UnavailableError, errors.DeadlineExceededError)):
        connect(router.tls_address, tls=True, timeout=0.3).user("ana").profile()
    assert len(router.bodies) == 1


def test_a_closed_client_says_so(connect, router):
    client = connect(router.address)
    client.close()
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        client.user("ana").recall("x")


async def test_writes_of_both_clients_ride_out_a_crash_of_the_server():
    with Server() as server, server.client(timeout=120) as client:
        async with server.async_client(timeout=120) as async_client:
            client.user("ana").remember("before")
            await async_client.user("ana").profile()
            server.kill()
            await asyncio.gather(
                async_client.user("ana").remember("async"),
                asyncio.to_thread(client.user("ana").remember, "sync"),
                asyncio.to_thread(server.start),
            )
        contents = sorted(it.content for it in client.user("ana").messages())
        assert contents == ["async", "before", "sync"]
    assert not server.data.exists()


def test_a_test_server_that_cannot_start_shows_why():
    with pytest.raises(errors.UnavailableError, match="--no-such-flag"):
        Server(flags=["--no-such-flag"]).__enter__()
