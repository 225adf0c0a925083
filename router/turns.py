"""Tenants take turns at a router, however many streams each has open.

In each pass of the event loop, one stream of a tenant may hand in some calls. Its other streams
wait unread, so a tenant that floods the router slows itself down and nothing is refused.
"""

import asyncio
from collections import defaultdict

from memshard.router.keys import Keys


class Turns:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        # Tenants come from keys, so they are few. Callers without a valid key share one place.
        self._lines: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take(self, api_key: str) -> None:
        grant = self._keys.grants.get(api_key)
        async with self._lines[grant.tenant if grant else ""]:
            await asyncio.sleep(0)
