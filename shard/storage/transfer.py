"""Moving a scope between shards through its image. Every step can be repeated after a crash.

A drop is not an erase: the scope's key and packs stay in the bucket for its new owner.
"""

import heapq
from itertools import groupby, islice

from memshard.protos.errors import FailedPreconditionError
from memshard.shard.storage import images, receipts, tables
from memshard.shard.storage.log_format import MOVE
from memshard.shard.storage.scopes import Scopes


class Transfer:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._store, self._writer = scopes.store, scopes.writer
        self._newest_version = self.ring_version

    @property
    def ring_version(self) -> int:
        return self._store.number(tables.RING_VERSION)

    async def adopt_ring(self, version: int) -> None:
        if version > self.ring_version:
            # Of two calls that overlap, the later must not log a lower version.
            self._newest_version = version = max(version, self._newest_version)
            earlier_marks = (_taken_key(b"", 0), _taken_key(b"", version))
            changes: tables.Changes = {tables.RING_VERSION: tables.NUMBER.pack(version)}
            await self._writer.add(changes, kind=MOVE, ranges=[earlier_marks])

    def all_names(self, after: bytes, limit: int) -> list[bytes]:
        store = self._store
        sources = [
            (key[1:] for key, _ in store.scan(table, table + after + b"\0"))
            for table in (tables.HEADS, tables.DOOMED)
        ]
        days = receipts.live_prefixes(self._scopes.clock())
        merged = heapq.merge(*sources, *(receipts.names(store, day, after) for day in days))
        return [name for name, _ in islice(groupby(merged), limit)]

    async def hand_over(self, name: bytes) -> str | None:
        scopes = self._scopes
        async with scopes.exclusive(name):
            scope = scopes.get(name)
            scope.hold()
            try:
                await scope.drain()
                await scopes.lifecycle.destroy_old_keys(name)
                await scopes.backup.ship()
                await scopes.backup.keys.single_out(name)
            except BaseException:
                scope.release()
                raise
            scope.close()
            head, prefixes = self._store.head(name), self._receipt_prefixes(name)
            if head is None and not prefixes:
                return None
            folder = await images.write_image(scopes, name, head, prefixes)
            # From here the new owner may erase the scope, which must leave no key behind.
            await self._writer.run(lambda: scopes.keys.destroy(name))
            await self._writer.add(self._writer.garbage(folder), name=name, kind=MOVE)
            return folder

    def was_handed_over(self, name: bytes) -> bool:
        """Its rows stay until the drop, but are stale and no longer open here."""
        return not (self._scopes.owns(name) or self._scopes.keys.has_any(name))

    def has_taken(self, name: bytes, ring_version: int) -> bool:
        return self._store.get(_taken_key(name, ring_version)) is not None

    async def take_over(self, name: bytes, folder: str | None, ring_version: int) -> None:
        async with self._scopes.exclusive(name):
            if ring_version < self.ring_version:
                raise FailedPreconditionError(f"the move to ring version {ring_version} is over")
            if not self.has_taken(name, ring_version):
                await self._load(name, folder, ring_version)
        if folder is not None:
            # The old owner drops its copy next, so this one must outlive the loss of our volume.
            await self._scopes.backup.ship()

    async def drop(self, name: bytes) -> None:
        async with self._scopes.exclusive(name):
            await self._clear(name)

    async def _load(self, name: bytes, folder: str | None, ring_version: int) -> None:
        scopes, head = self._scopes, None
        # Whatever is here is from an interrupted load, or from when this shard last owned it.
        await self._clear(name)
        if folder is not None:
            image = await images.read_manifest(scopes.bucket, name, folder)
            await images.load_rows(scopes, folder, image)
            if head := image.head:
                await scopes.fetch_key(name, head.generation)
        await scopes.get(name).finish(head, {_taken_key(name, ring_version): b""}, MOVE, ())

    async def _clear(self, name: bytes) -> None:
        scope = self._scopes.get(name)
        await scope.drain()
        prefixes = [tables.ROWS + name, tables.DERIVED + name, *self._receipt_prefixes(name)]
        ranges = [tables.span(prefix) for prefix in prefixes if self._has_any(prefix)]
        if scope.exists or ranges:
            await self._writer.run(lambda: self._scopes.keys.destroy(name))
            await scope.finish(None, {}, MOVE, ranges)

    def _receipt_prefixes(self, name: bytes) -> list[bytes]:
        days = receipts.live_prefixes(self._scopes.clock())
        return [day + name for day in days if self._has_any(day + name)]

    def _has_any(self, prefix: bytes) -> bool:
        return next(self._store.scan(prefix), None) is not None


def _taken_key(name: bytes, ring_version: int) -> bytes:
    return tables.TAKEN + tables.NUMBER.pack(ring_version) + name
