"""The HTTP port: every operation as JSON, and the console's files. The router decides access.

A server without keys trusts whoever reaches it, and any web page can make a browser reach
loopback. So such a server answers only to its own names and its own pages.
"""

import asyncio
import contextlib
import functools
import logging
import math
import re
import socket
import time
from collections.abc import Callable, Mapping
from importlib import resources
from typing import NamedTuple

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from grpc import StatusCode

from memshard.common import listening
from memshard.common.logs import as_memshard_error
from memshard.protos import limits
from memshard.protos.errors import (
    DeadlineExceededError,
    DiskFullError,
    FailedPreconditionError,
    InvalidArgumentError,
    MemshardError,
    NotFoundError,
    OverloadedError,
    PermissionDeniedError,
)
from memshard.protos.transport import error_text
from memshard.router import http_json, openapi
from memshard.router.keys import api_key_of
from memshard.router.router import OPERATIONS, Router

# A client that escapes all but ASCII writes up to three bytes of JSON for each byte of text.
BODY_BYTES = 3 * limits.REQUEST_BYTES

_JSON = "application/json"
_MEDIA_TYPES = {
    "html": "text/html",
    "js": "text/javascript",
    "css": "text/css",
    "svg": "image/svg+xml",
}
_TIMEOUT_HEADER = "memshard-timeout-ms"
_BODY_WAIT_S = 60.0
_IDLE_CONNECTION_S = 75.0
_MOST_CALLS = 4096
# Converting more than this would hold up other calls, so a thread does it.
_INLINE_BYTES = 256 * limits.KIB
_HOST = re.compile(r"(localhost|[0-9.]+|\[[0-9a-f:]+\])(?::[0-9]+)?")

_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.ABORTED: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}
_HEADERS = {
    "Content-Type": _JSON,
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Server": "memshard",
}
_PAGE_HEADERS = _HEADERS | {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}

log = logging.getLogger(__name__)


class _Route(NamedTuple):
    method: str
    read: Callable[[bytes], bytes]
    write: Callable[[bytes], bytes]


class _RefusedError(InvalidArgumentError):
    """A bad request for which HTTP has a status of its own."""

    def __init__(self, message: str, status: int, **headers: str) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


class HttpServer:
    """`open` takes the port, `start` serves on it, and `drain` finishes the calls under way."""

    def __init__(self, stack: contextlib.AsyncExitStack, router: Router) -> None:
        self._stack = stack
        self._router = router
        self._scheme = "https" if router.settings.tls_cert else "http"
        self._socket: socket.socket | None = None
        self._routes: dict[str, _Route] = {}
        self._runner: web.ServerRunner | None = None
        self._calls = 0
        self.url = ""

    def open(self) -> None:
        settings = self._router.settings
        if not settings.http:
            return
        chosen = settings.http_port
        port = (settings.port and (settings.port + 1) % 2**16) if chosen is None else chosen
        try:
            self._bind(port)
        except OSError as error:
            if chosen is not None:
                raise FailedPreconditionError(
                    f"cannot listen on --http-port {port}: {error.strerror}"
                ) from None
            self._bind(0)
            log.warning("port %d is taken, so HTTP is at %s; see --http-port", port, self.url)

    async def start(self) -> None:
        if self._socket is None:
            return
        for name, operation in OPERATIONS.items():
            read = http_json.request_reader(operation.request)
            write = http_json.reply_writer(operation.response)
            self._routes[openapi.route_of(operation)] = _Route(name, read, write)
        server = web.Server(
            self._answer,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_IDLE_CONNECTION_S,
        )
        runner = web.ServerRunner(server, shutdown_timeout=listening.DRAIN_S)
        await runner.setup()
        self._runner = runner
        settings = self._router.settings
        tls = listening.tls_context(settings.tls_cert, settings.tls_key)
        await web.SockSite(runner, self._socket, ssl_context=tls, backlog=1024).start()

    async def drain(self) -> None:
        if self._runner is not None:
            await self._runner.cleanup()

    def _bind(self, port: int) -> None:
        host = self._router.settings.host
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        self._socket = self._stack.enter_context(bound)
        self.url = f"{self._scheme}://{listening.join_address(host, bound.getsockname()[1])}"

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        self._calls += 1
        try:
            if route := self._routes.get(request.raw_path.partition("?")[0]):
                return web.Response(body=await self._call(route, request), headers=_HEADERS)
            self._check_browser(request.headers)
            return _page(request)
        except Exception as error:
            return _failure(as_memshard_error(error))
        finally:
            self._calls -= 1

    def _check_browser(self, headers: Mapping[str, str]) -> None:
        if self._router.keys.required:
            return
        # A name that its owner points at 127.0.0.1 would make their page "the same origin".
        host = headers.get("Host", "")
        if not _names_loopback(host):
            raise PermissionDeniedError(
                "a server without API keys answers only to localhost and loopback addresses"
            )
        if (origin := headers.get("Origin")) is not None and origin != f"{self._scheme}://{host}":
            raise PermissionDeniedError("a page from another origin may not call this server")

    async def _call(self, route: _Route, request: web.BaseRequest) -> bytes:
        started = time.monotonic()
        try:
            admitted = await self._admit(route, request)
        except MemshardError as error:
            # The router counts only the calls that reach it.
            self._router.telemetry.calls[route.method].finish(started, lambda _: None, error)
            raise
        reply = await self._router.call(route.method, *admitted)
        big = len(reply) > _INLINE_BYTES
        return await asyncio.to_thread(route.write, reply) if big else route.write(reply)

    async def _admit(
        self, route: _Route, request: web.BaseRequest
    ) -> tuple[bytes, str, float, str]:
        """The request as protobuf, its key, its timeout and its trace."""
        headers = request.headers
        self._check_browser(headers)
        if request.method != "POST":
            raise _RefusedError("every operation is a POST", 405, Allow="POST")
        # A browser sends this type to another origin only after asking, and is never told yes.
        if headers.get("Content-Type", "").partition(";")[0].strip().lower() != _JSON:
            raise _RefusedError(f"send the header `Content-Type: {_JSON}`", 415)
        if "Content-Encoding" in headers:
            raise _RefusedError("send the body uncompressed", 415)
        if self._calls > _MOST_CALLS:
            raise OverloadedError("the router has too many calls in progress", retry_after_ms=100)
        api_key, keys = api_key_of(headers.get("Authorization", "")), self._router.keys
        # The router checks again. This spares it reading and converting a stranger's body.
        if api_key not in keys.grants:
            if keys.may_be_new(api_key):
                await keys.poller.fresh()
            keys.authenticate(api_key)
        timeout_s, trace = _timeout_s(headers), headers.get("traceparent", "")
        body = await _read_body(request)
        big = len(body) > _INLINE_BYTES
        data = await asyncio.to_thread(route.read, body) if big else route.read(body)
        return data, api_key, timeout_s, trace if trace.isascii() else ""


@functools.lru_cache(16)
def _names_loopback(host: str) -> bool:
    named = _HOST.fullmatch(host.lower())
    return named is not None and listening.is_local(f"{named[1]}:0")


def _timeout_s(headers: Mapping[str, str]) -> float:
    if (given := headers.get(_TIMEOUT_HEADER)) is None:
        return 0
    if not re.fullmatch(r"[1-9][0-9]{0,8}", given):
        raise InvalidArgumentError(f"{_TIMEOUT_HEADER} must be a whole number above 0")
    return int(given) / 1000


async def _read_body(request: web.BaseRequest) -> bytes:
    _check_body_size(request.content_length or 0)
    body = bytearray()
    try:
        if request.content.is_eof():
            return request.content.read_nowait()
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async with asyncio.timeout(_BODY_WAIT_S):
            while chunk := await request.content.readany():
                body += chunk
                _check_body_size(len(body))
    except TimeoutError:
        raise DeadlineExceededError("the body did not arrive in time") from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise InvalidArgumentError("the body was cut short") from None
    return bytes(body)


def _check_body_size(size: int) -> None:
    if size > BODY_BYTES:
        raise _RefusedError(f"the body is over the limit of {BODY_BYTES:,} bytes", 413)


def _page(request: web.BaseRequest) -> web.Response:
    if (page := _pages().get(request.path)) is None:
        raise NotFoundError("no such path; /openapi.json lists the operations")
    if request.method not in ("GET", "HEAD"):
        raise _RefusedError("this path takes GET", 405, Allow="GET, HEAD")
    media_type, content = page
    return web.Response(body=content, headers=_PAGE_HEADERS | {"Content-Type": media_type})


@functools.cache
def _pages() -> dict[str, tuple[str, bytes]]:
    """All that GET returns, by path, so that no request ever names a file."""
    pages = {
        f"/console/{file.name}": (f"{media_type}; charset=utf-8", file.read_bytes())
        for file in (resources.files("memshard.router") / "console").iterdir()
        if (media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]))
    }
    pages["/"] = pages.pop("/console/index.html")
    pages["/openapi.json"] = (_JSON, msgspec.json.encode(openapi.document(OPERATIONS.values())))
    pages["/healthz"] = (_JSON, b"{}")
    return pages


def _failure(error: MemshardError) -> web.Response:
    status = 507 if isinstance(error, DiskFullError) else _STATUS.get(error.code, 500)
    headers = dict(_HEADERS)
    if isinstance(error, _RefusedError):
        status = error.status
        headers |= error.headers
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if error.retry_after_ms:
        headers["Retry-After"] = str(math.ceil(error.retry_after_ms / 1000))
    told = {
        "reason": error.reason,
        "message": error_text(error),
        "retry_after_ms": error.retry_after_ms,
    }
    return web.Response(status=status, body=msgspec.json.encode({"error": told}), headers=headers)
