"""Packs: sealed blobs of a scope in the bucket. A pack is durable before the log names it."""

import logging
import secrets
from typing import TYPE_CHECKING

from memshard.protos.errors import DataLossError, UnavailableError
from memshard.shard.storage import tables
from memshard.shard.storage.history import fetch
from memshard.shard.storage.scope_rows import Generation, ScopeRows

if TYPE_CHECKING:
    from memshard.shard.storage.scopes import Scopes

logger = logging.getLogger(__name__)


class Packs:
    def __init__(self, scopes: "Scopes") -> None:
        self._scopes = scopes

    async def put(self, scope: ScopeRows, data: bytes) -> str:
        if not scope.exists:
            raise UnavailableError("the scope was erased or moved while its pack was made")
        async with self._scopes.exclusive(scope.name):
            await scope.drain()
            await self._scopes.backup.ship()
            generation, pack_id = scope.current(), secrets.token_hex(8)
            await self._upload(scope.name, generation, pack_id, data)
            scope.check_open()
            key = _row_key(generation, pack_id)
            scope.queue({key: generation.sealer.seal(key, b"")})
            return pack_id

    async def get(self, scope: ScopeRows, pack_id: str) -> bytes:
        generation = scope.current()
        try:
            return await self._download(scope.name, generation, pack_id)
        except DataLossError:
            if scope.current() is generation:
                raise
        # A purge moved it while it was on its way.
        return await self._download(scope.name, scope.current(), pack_id)

    def drop(self, scope: ScopeRows, pack_id: str) -> None:
        generation = scope.current()
        folder = tables.pack_path(scope.name, generation.id, pack_id).rpartition("/")[0]
        scope.queue({_row_key(generation, pack_id): None} | self._scopes.writer.garbage(folder))
        # A purge that is under way may have copied it already.
        scope.forgot = True

    async def reseal(self, name: bytes, old: Generation, new: Generation) -> None:
        prefix = old.prefix + tables.PACK_SPACE
        for page in self._scopes.store.pages(prefix):
            await self._scopes.backup.ship()
            for key, _ in page:
                pack_id = key.removeprefix(prefix).decode()
                try:
                    data = await self._download(name, old, pack_id)
                except DataLossError as error:
                    # It is lost either way, and must not keep forgotten data from being purged.
                    logger.error("a purge could not copy a pack: %s", error)
                else:
                    await self._upload(name, new, pack_id, data)

    async def _upload(self, name: bytes, generation: Generation, pack_id: str, data: bytes) -> None:
        path = tables.pack_path(name, generation.id, pack_id)
        await self._scopes.bucket.put(path, generation.sealer.seal(path.encode(), data))

    async def _download(self, name: bytes, generation: Generation, pack_id: str) -> bytes:
        path = tables.pack_path(name, generation.id, pack_id)
        return generation.sealer.open(path.encode(), await fetch(self._scopes.bucket, path))


def _row_key(generation: Generation, pack_id: str) -> bytes:
    return generation.prefix + tables.PACK_SPACE + pack_id.encode()
