"""A POST of JSON to an OpenAI-style endpoint that we were given, and to nowhere else.

No proxy is taken from the environment and no redirect is followed. An endpoint's error text may
quote what it was sent, so an error here carries only words of our own.
"""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from memshard.protos.limits import MIB

if TYPE_CHECKING:
    import aiohttp

_LONGEST_RETRY_AFTER_S = 3600
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_TOO_LONG = re.compile(rb"context[ _](?:length|size|window)|prompt is too long", re.IGNORECASE)


class NoReplyError(Exception):
    """The message completes "the endpoint ...", and is safe to log."""


class ReplyTooLargeError(NoReplyError):
    pass


@dataclass(frozen=True, slots=True)
class HttpReply:
    status: int
    body: bytes
    retry_after_s: float
    """0 if the endpoint did not say."""

    @property
    def says_too_long(self) -> bool:
        if self.status == 500:
            # How llama.cpp refuses an input that is larger than its batch.
            return b"too large to process" in self.body
        return self.status == 413 or (
            self.status in (400, 422) and bool(_TOO_LONG.search(self.body))
        )


class JsonEndpoint:
    def __init__(
        self, base_url: str, path: str, api_key: str, *, connections: int, most_reply_mib: int
    ) -> None:
        base = urlsplit(base_url)
        self.url = base._replace(path=base.path.rstrip("/") + path).geturl()
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else None
        self._connections = connections
        self._most_reply_mib = most_reply_mib
        self._session: aiohttp.ClientSession | None = None

    async def post(
        self, request: object, timeout_s: float | None = None, connect_s: float | None = None
    ) -> HttpReply:
        # Imported here, so that a shard without an endpoint starts sooner and stays smaller.
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=self._connections),
                headers=self._headers,
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=False,
            )
        timeout, body = aiohttp.ClientTimeout(total=timeout_s, connect=connect_s), bytearray()
        try:
            async with self._session.post(
                self.url, json=request, allow_redirects=False, timeout=timeout
            ) as reply:
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > self._most_reply_mib * MIB:
                        raise ReplyTooLargeError(f"sent a reply over {self._most_reply_mib} MiB")
        except TimeoutError:
            raise NoReplyError("did not answer in time") from None
        except aiohttp.ClientError as error:
            raise NoReplyError(f"cannot be reached: {type(error).__name__}") from None
        wait_s = min(max(_retry_after_s(reply.headers), 0), _LONGEST_RETRY_AFTER_S)
        return HttpReply(reply.status, bytes(body), wait_s)

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _retry_after_s(headers: Mapping[str, str]) -> float:
    """In the order in which OpenAI's own client reads them: milliseconds, seconds, a date."""
    if _NUMBER.fullmatch(milliseconds := headers.get("Retry-After-Ms", "")):
        return float(milliseconds) / 1000
    if _NUMBER.fullmatch(header := headers.get("Retry-After", "")):
        return float(header)
    try:
        return mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else 0
    except (ValueError, OverflowError):
        return 0
