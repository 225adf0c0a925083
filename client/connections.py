"""One attempt of one call: unary RPCs for the sync client, the batched stream for the async one.

Nothing is dialled before the first call, and no thread or event loop runs behind the caller's.
"""

import asyncio
import os
import sys
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import grpc

from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError
from memshard.protos.operations import Operation
from memshard.protos.stream import StreamClient
from memshard.protos.transport import CHANNEL_OPTIONS, bearer, error_from_rpc

DEFAULT_ADDRESS = "127.0.0.1:7470"

# Redial within the short time for which a recall retries, so the first after a restart is whole.
_OPTIONS = tuple((dict(CHANNEL_OPTIONS) | {"grpc.max_reconnect_backoff_ms": 250}).items())

Tls = bool | str | os.PathLike[str] | grpc.ChannelCredentials


class Endpoint:
    """Where to connect, and as whom. What is not given comes from the environment."""

    def __init__(self, address: str | None, api_key: str | None, tls: Tls | None) -> None:
        if address is None:
            address = os.environ.get("MEMSHARD_ADDRESS") or DEFAULT_ADDRESS
        if not isinstance(address, str) or not address or address.startswith(("http:/", "https:/")):
            raise InvalidArgumentError(f"the address must be HOST:PORT, such as {DEFAULT_ADDRESS}")
        if api_key is None:
            api_key = os.environ.get("MEMSHARD_API_KEY", "")
        if not (isinstance(api_key, str) and api_key.isascii() and api_key.strip().isprintable()):
            raise InvalidArgumentError("the API key must be one line of ASCII text")
        self.address = address
        self.metadata = tuple(bearer(api_key.strip()))
        self._credentials = _credentials(os.environ.get("MEMSHARD_TLS_CA") if tls is None else tls)

    def dial(self, api: Any) -> Any:
        """`api` is `grpc` or `grpc.aio`."""
        if self._credentials is None:
            return api.insecure_channel(self.address, _OPTIONS)
        return api.secure_channel(self.address, self._credentials, _OPTIONS)


class UnaryConnection:
    def __init__(self, endpoint: Endpoint) -> None:
        self._metadata = endpoint.metadata
        self._channel = endpoint.dial(grpc)
        self._methods: dict[str, Any] = {}
        self._closed = False

    def send(self, operation: Operation, payload: bytes, timeout: float) -> bytes:
        if self._closed:
            raise _closed()
        method = self._methods.get(operation.path)
        if method is None:
            method = self._channel.unary_unary(operation.path, _registered_method=True)
            self._methods[operation.path] = method
        trace = _traceparent()
        metadata = (*self._metadata, ("traceparent", trace)) if trace else self._metadata
        try:
            reply: bytes = method(payload, timeout, metadata or None)
        except grpc.RpcError as failure:
            raise error_from_rpc(failure) from None
        return reply

    def close(self) -> None:
        self._closed = True
        self._channel.close()


class StreamConnection:
    """A gRPC channel belongs to one event loop, so a new loop, as after `asyncio.run`, redials."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[StreamClient, grpc.aio.Channel]] = {}
        self._closed = False

    def send(self, operation: Operation, payload: bytes, timeout: float) -> Awaitable[bytes]:
        if self._closed:
            raise _closed()
        loop = asyncio.get_running_loop()
        stream, _ = self._by_loop.get(loop) or self._open(loop)
        return stream.call(operation.name, payload, timeout, b"", _traceparent())

    async def close(self) -> None:
        self._closed = True
        opened, self._by_loop = self._by_loop.get(asyncio.get_running_loop()), {}
        if opened:
            await opened[0].close()
            await opened[1].close()

    def _open(self, loop: asyncio.AbstractEventLoop) -> tuple[StreamClient, grpc.aio.Channel]:
        for earlier in list(self._by_loop):
            if earlier.is_closed():
                self._by_loop.pop(earlier, None)
        channel = self._endpoint.dial(grpc.aio)
        self._by_loop[loop] = StreamClient(channel, self._endpoint.metadata), channel
        return self._by_loop[loop]


def _credentials(tls: Tls | None) -> grpc.ChannelCredentials | None:
    if not tls:
        return None
    if tls is True:
        return grpc.ssl_channel_credentials()
    if isinstance(tls, grpc.ChannelCredentials):
        return tls
    try:
        return grpc.ssl_channel_credentials(Path(tls).read_bytes())
    except (OSError, TypeError) as error:
        raise InvalidArgumentError(f"cannot read the TLS CA file: {error}") from None


def _traceparent() -> str:
    # A caller that never imported OpenTelemetry has no span, so the SDK need not import it.
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current_span is None:
        return ""
    span = current_span().get_span_context()
    if not span.is_valid:
        return ""
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


def _closed() -> FailedPreconditionError:
    return FailedPreconditionError("the client is closed")
