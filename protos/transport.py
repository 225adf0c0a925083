"""gRPC options and error encoding, the same for every client and server."""

from typing import Any, NoReturn

import grpc

from memshard.protos import limits
from memshard.protos.errors import (
    REASON_KEY,
    RETRY_AFTER_KEY,
    DiskFullError,
    MemshardError,
    UnavailableError,
    error_from_wire,
)

Metadata = tuple[tuple[str, str], ...]

# Above the limit on requests, so that one just past it gets our error and not gRPC's.
WIRE_BYTES = 2 * limits.REQUEST_BYTES
# Trailers may hold 8 KiB, and percent-encoding can triple a message.
_ERROR_BYTES = 2000
# What gRPC's own retry policies obey: how long to wait, or below zero not to retry.
_PUSHBACK_KEY = "grpc-retry-pushback-ms"

CHANNEL_OPTIONS = (
    # Otherwise `http_proxy` diverts even loopback.
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", WIRE_BYTES),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    # A restarted server is found within a second, also at a new address.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # Despite its name, this is how long one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 5000),
    # A new channel does not inherit the back-off of another.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    # The wait for a ping's answer is this one, a minute by default, whatever the last one says.
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)

SERVER_OPTIONS = (
    # Otherwise two servers share a port without a word.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", WIRE_BYTES),
    ("grpc.max_concurrent_streams", 1024),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)

# What gRPC itself reports when a connection breaks in the middle of a call.
_BROKEN = (grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)


def bearer(api_key: str | None) -> Metadata:
    return (("authorization", f"Bearer {api_key}"),) if api_key else ()


def error_from_rpc(error: Any) -> MemshardError:
    """Translate a failed call, of `grpc` or of `grpc.aio`."""
    trailers = {key: value for key, value in error.trailing_metadata() or ()}  # noqa: C416
    reason, message = trailers.get(REASON_KEY, ""), error.details() or error.code().name
    if not reason and error.code() in _BROKEN:
        return UnavailableError(f"the connection broke: {message}")
    if error.code() is grpc.StatusCode.UNIMPLEMENTED:
        return MemshardError(f"the server is an older memshard, or something else: {message}")
    retry_after_ms = int(trailers.get(RETRY_AFTER_KEY, 0))
    return error_from_wire(reason, message, code=error.code(), retry_after_ms=retry_after_ms)


def error_text(error: MemshardError) -> str:
    return str(error).encode(errors="replace")[:_ERROR_BYTES].decode(errors="ignore")


async def abort(context: "grpc.aio.ServicerContext[Any, Any]", error: MemshardError) -> NoReturn:
    trailers: Metadata = ((REASON_KEY, error.reason),)
    if error.retry_after_ms:
        wait_ms = str(error.retry_after_ms)
        trailers += ((RETRY_AFTER_KEY, wait_ms), (_PUSHBACK_KEY, wait_ms))
    elif isinstance(error, DiskFullError):
        # It shares its status code with an overload, which is worth retrying.
        trailers += ((_PUSHBACK_KEY, "-1"),)
    await context.abort(error.code, error_text(error), trailers)
