"""The bucket's copy of the data keys: an object each, so that each can be destroyed alone.

A burst of new keys would hold up the log that way, so it goes up in bundles, which are unpacked
in the background. A key leaves its bundle before it is destroyed or handed over.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice

from memshard.common.background import for_each
from memshard.shard.storage import tables
from memshard.shard.storage.history import History
from memshard.shard.storage.key_store import WRAPPED_KEY_BYTES, KeyStore, WrappedKey
from memshard.shard.storage.store import Store

_MOST_SINGLY = 32
_KEYS_PER_BUNDLE = 256
_BUNDLES_AT_ONCE = 16
# 48 MB. Past this, shipping waits for the unpacking.
_MOST_BUNDLES = 2048


class KeyBackup:
    def __init__(
        self,
        history: History,
        store: Store,
        keys: KeyStore,
        check_claim: Callable[[], Awaitable[None]],
    ) -> None:
        self._history, self._bucket = history, history.bucket
        self._store, self._keys, self._check_claim = store, keys, check_claim
        self._bundles: dict[str, bytes] = {}
        self._uploading, self._unpacking = asyncio.Lock(), asyncio.Lock()

    async def load(self) -> None:
        """Take on the bundles that an earlier process left."""
        self._bundles = await _read_bundles(self._history)
        for path in [path for path, data in self._bundles.items() if not data]:
            await self._delete(path)

    async def upload(self) -> None:
        """Return once the bucket has every key that RocksDB lists as new."""
        async with self._uploading:
            pages = self._store.pages(tables.NEW_KEYS)
            while records := [key for page in islice(pages, _BUNDLES_AT_ONCE) for key, _ in page]:
                # A replaced process must not bring back a key that its successor destroyed.
                await self._check_claim()
                if len(records) <= _MOST_SINGLY:
                    await for_each(self._put_key, self._keys_of(records))
                else:
                    while len(self._bundles) >= _MOST_BUNDLES:
                        await self._unpack(next(iter(self._bundles)))
                    starts = range(0, len(records), _KEYS_PER_BUNDLE)
                    parts = [records[start : start + _KEYS_PER_BUNDLE] for start in starts]
                    await for_each(self._put_bundle, parts)
                self._store.write_unlogged(dict.fromkeys(records))

    async def unpack_all(self) -> None:
        async with self._uploading:
            paths = list(self._bundles)
        for path in paths:
            await self._unpack(path)

    async def single_out(self, name: bytes) -> None:
        """Afterwards the scope's keys are in the bucket under `keys/`, and nowhere else."""
        if next(self._store.scan(tables.NEW_KEYS + name), None):
            await self.upload()
        for path in [path for path, data in self._bundles.items() if name in data]:
            await self._unpack(path)

    def _keys_of(self, records: list[bytes]) -> Iterator[WrappedKey]:
        for record in records:
            name, generation = record[1 : 1 + tables.NAME_BYTES], record[1 + tables.NAME_BYTES :]
            # Replay can bring the record back after its key was destroyed or handed over.
            if wrapped := self._keys.get(name, generation):
                yield WrappedKey(name, generation, wrapped)

    async def _put_key(self, key: WrappedKey) -> None:
        await self._bucket.create(tables.key_path(key.name, key.generation), key.wrapped)

    async def _put_bundle(self, records: list[bytes]) -> None:
        path = f"{self._history.folder('new-keys')}/{secrets.token_hex(8)}"
        # Empty first. A crash can leave a draft of the keys, and only its path leads to that.
        await self._bucket.put(path, b"")
        # Noted before it is sent, since an upload that fails may still have arrived.
        data = self._bundles[path] = b"".join(map(b"".join, self._keys_of(records)))
        await self._bucket.put(path, data)

    async def _unpack(self, path: str) -> None:
        async with self._unpacking:
            if (data := self._bundles.get(path)) is not None:
                await self._check_claim()
                await for_each(self._put_key, filter(self._is_in_use, _keys_in(data)))
                await self._delete(path)

    def _is_in_use(self, key: WrappedKey) -> bool:
        head = self._store.head(key.name)
        is_current = head is not None and head.generation == key.generation
        return is_current or self._keys.get(key.name, key.generation) is not None

    async def _delete(self, path: str) -> None:
        await self._bucket.delete(path, shred=True)
        del self._bundles[path]


async def _read_bundles(history: History) -> dict[str, bytes]:
    """One that vanishes meanwhile has been unpacked."""
    paths = await history.bucket.list(history.folder("new-keys"))
    found = zip(paths, await for_each(history.bucket.get, paths), strict=True)
    return {path: data for path, data in found if data is not None}


async def bundled_keys(history: History) -> dict[str, bytes]:
    """The wrapped keys that are still in bundles, by the path that each will have."""
    keys = (key for data in (await _read_bundles(history)).values() for key in _keys_in(data))
    return {tables.key_path(key.name, key.generation): key.wrapped for key in keys}


def _keys_in(bundle: bytes) -> Iterator[WrappedKey]:
    for start in range(0, len(bundle), WRAPPED_KEY_BYTES):
        yield WrappedKey.of(bundle[start : start + WRAPPED_KEY_BYTES])
