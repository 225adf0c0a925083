"""What a plain gRPC client, with none of our options, can rely on."""

import asyncio
import contextlib
import json
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import memshard
from memshard.protos import errors, transport
from memshard.protos import memory_pb2 as pb
from memshard.protos.memory_pb2_grpc import MemoryStub

NO_PROXY = ("grpc.enable_http_proxy", 0)
RETRY_POLICY = {
    "maxAttempts": 3,
    "initialBackoff": "0.001s",
    "maxBackoff": "0.001s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
}


@contextlib.asynccontextmanager
async def server_of_one_method(handle):
    server = grpc.aio.server(options=transport.SERVER_OPTIONS)
    methods = {"Call": grpc.unary_unary_rpc_method_handler(handle)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        await server.stop(0)


async def attempts_of_a_retrying_client(error):
    times = []

    async def refuse(_, context):
        times.append(time.monotonic())
        await transport.abort(context, error)

    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": RETRY_POLICY}]})
    async with (
        server_of_one_method(refuse) as address,
        grpc.aio.insecure_channel(address, [NO_PROXY, ("grpc.service_config", config)]) as channel,
    ):
        with pytest.raises(grpc.RpcError):
            await channel.unary_unary("/Test/Call")(b"", timeout=60)
    return times


async def test_a_stock_retry_policy_waits_as_long_as_an_overloaded_server_asks():
    overload = errors.OverloadedError("full", retry_after_ms=100)
    first, _, third = await attempts_of_a_retrying_client(overload)
    assert third - first >= 0.19


async def test_a_stock_retry_policy_does_not_repeat_a_write_to_a_full_disk():
    assert len(await attempts_of_a_retrying_client(errors.DiskFullError("full"))) == 1


async def test_the_sdk_says_so_when_another_service_answers_at_the_address():
    async with server_of_one_method(None) as address, memshard.AsyncClient(address) as batching:
        with memshard.Client(address) as unary:
            for call in (asyncio.to_thread(unary.user("a").profile), batching.user("a").profile()):
                with pytest.raises(memshard.MemshardError, match="or something else"):
                    await call


def test_health_is_reported_for_the_server_and_each_service_and_no_other(server):
    with grpc.insecure_channel(server.address, [NO_PROXY]) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        for name in ("", "memshard.v1.Memory"):
            reply = check(health_pb2.HealthCheckRequest(service=name), timeout=60)
            assert reply.status == reply.SERVING
        with pytest.raises(grpc.RpcError) as raised:
            check(health_pb2.HealthCheckRequest(service="other"), timeout=60)
    assert raised.value.code() is grpc.StatusCode.NOT_FOUND


def test_replies_fit_the_default_limit_of_a_client_however_large_the_messages(server, user):
    user.remember([{"content": "kelp", "blob": f"{n}" * 1_000_000} for n in range(6)], learn="off")
    scope = pb.Scope(kind="user", id=user.id)
    with grpc.insecure_channel(server.address, [NO_PROXY]) as channel:
        stub = MemoryStub(channel)
        page = stub.ListMessages(pb.ListMessagesRequest(scope=scope), timeout=60)
        found = stub.Recall(pb.RecallRequest(scope=scope, query="kelp"), timeout=60)
    assert page.messages and page.next_page_token and found.messages
