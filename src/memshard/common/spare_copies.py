"""Local copies of what a start reads from the bucket, so that a restart gets through an outage.

Only for small folders whose objects are never changed or deleted: the ring and the API keys.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from memshard.common.background import Tasks
from memshard.common.bucket import Bucket, Paths
from memshard.common.disk import Disk
from memshard.protos.errors import UnavailableError

T = TypeVar("T")

_FORMAT = 1


class _Copies(msgspec.Struct):
    location: str
    folders: set[str] = set()
    """Those that have been listed."""
    objects: dict[str, bytes | None] = {}
    """None for one that was listed and never read."""
    format: int = _FORMAT


class SpareCopies(Bucket):
    """Passes every call on. A read that fails is answered as it last was, if it ever was."""

    def __init__(self, bucket: Bucket, directory: Path) -> None:
        self.location = bucket.location
        self._bucket, self._file = bucket, directory / "spare-copies.json"
        self._seen = _Copies(self.location)
        self._earlier = self._read_earlier()
        self._saving = asyncio.Lock()
        self._saves = Tasks()
        self._is_kept = self._is_down = self._has_unsaved = False

    async def keep(self) -> None:
        """Call it once the start has been accepted: a refused one must change nothing."""
        self._is_kept, self._is_down = True, False
        await self._save()

    async def get(self, path: str) -> bytes | None:
        try:
            data = await self._ask(lambda: self._bucket.get(path), path in self._earlier.objects)
        except UnavailableError:
            if (data := self._earlier.objects.get(path)) is None:
                raise
        if data is not None and self._seen.objects.get(path) != data:
            self._seen.objects[path] = data
            # Not awaited, so that thousands of reads share a few writes of the file.
            if not self._has_unsaved:
                self._has_unsaved = True
                self._saves.start(self._save())
        return data

    async def put(self, path: str, data: bytes) -> None:
        await self._bucket.put(path, data)
        await self._note(path, data)

    async def create(self, path: str, data: bytes) -> bool:
        if is_new := await self._bucket.create(path, data):
            await self._note(path, data)
        return is_new

    async def delete(self, path: str, *, shred: bool = False) -> None:
        raise TypeError("an object with a spare copy is never deleted")

    async def list(self, prefix: str, *, after: str = "") -> Paths:
        seen = self._seen
        has_copy = prefix in self._earlier.folders and prefix not in seen.folders
        try:
            paths = await self._ask(lambda: self._bucket.list(prefix), has_copy)
        except UnavailableError:
            if not has_copy:
                raise
            paths = sorted(path for path in self._earlier.objects if path.startswith(f"{prefix}/"))
        if (new := set(paths) - seen.objects.keys()) or prefix not in seen.folders:
            seen.folders.add(prefix)
            seen.objects.update(dict.fromkeys(new))
            await self._save()
        return [path for path in paths if path > after]

    async def check(self) -> None:
        await self._bucket.check()

    async def _ask(self, read: Callable[[], Awaitable[T]], has_copy: bool) -> T:
        # A start waits for a silent bucket once, not at every read.
        if self._is_down and has_copy:
            raise UnavailableError("the bucket is down")
        try:
            return await read()
        except UnavailableError:
            self._is_down = not self._is_kept
            raise

    async def _note(self, path: str, data: bytes) -> None:
        if self._seen.objects.get(path) != data:
            self._seen.objects[path] = data
            await self._save()

    def _read_earlier(self) -> _Copies:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            copies = msgspec.json.decode(self._file.read_bytes(), type=_Copies)
            if (copies.format, copies.location) == (_FORMAT, self.location):
                return copies
        return _Copies(self.location)

    async def _save(self) -> None:
        if self._is_kept:
            async with self._saving:
                self._has_unsaved = False
                await asyncio.to_thread(self._write, msgspec.json.encode(self._seen))

    def _write(self, data: bytes) -> None:
        try:
            Disk().replace_file(self._file, data)
        except OSError:
            # An outdated copy could let a revoked key in again. With none, a start waits.
            with contextlib.suppress(OSError):
                self._file.unlink()
