"""A disk and a bucket that can say, at any step, what a power cut would leave of them."""

import errno
import os
import shutil
import threading
from pathlib import Path

from memshard.common.bucket import Bucket
from memshard.common.disk import Disk
from memshard.protos.errors import UnavailableError

SECTOR_BYTES = 512


class _File:
    def __init__(self, durable=b""):
        self.durable = durable
        self.unsynced = []  # (offset, data), or (size, None) for a truncation

    def contents(self, changes):
        contents = bytearray(self.durable)
        for offset, data in changes:
            contents.extend(bytes(max(0, offset - len(contents))))
            if data is None:
                del contents[offset:]
            else:
                contents[offset : offset + len(data)] = data
        return bytes(contents)

    def after_power_cut(self, random):
        """Each unsynced sector is lost, kept, or left as zeros in a file that did grow."""
        survivors = []
        for offset, data in self.unsynced:
            if data is None:
                survivors += [(offset, None)] * (random.random() < 0.5)
                continue
            keep, end = random.choice((0, 0.5, 0.5, 1)), offset + len(data)
            for sector in range(offset - offset % SECTOR_BYTES, end, SECTOR_BYTES):
                start, stop = max(sector, offset), min(sector + SECTOR_BYTES, end)
                if random.random() < keep:
                    survivors.append((start, data[start - offset : stop - offset]))
                elif start >= len(self.durable) and random.random() < keep:
                    survivors.append((start, bytes(random.randint(0, stop - start))))
        return self.contents(survivors)


class SimulatedDisk(Disk):
    """Writes real files, and remembers which bytes and names have not been synced.

    RocksDB writes its own files. A power cut keeps those, and loses what it holds in memory.
    """

    def __init__(self, on_step=lambda step: None):
        self.on_step = on_step
        self.lock = threading.RLock()
        self.room_bytes = 2**40
        self.sync_fails = False
        self._open = {}
        self._names = {}
        self._durable_names = {}
        self._unsynced_names = []

    def open(self, path):
        with self.lock:
            if path not in self._names:
                if path.exists():
                    self._names[path] = self._durable_names[path] = _File(path.read_bytes())
                else:
                    self._name({path: _File()})
            file = super().open(path)
            self._open[file] = path, self._names[path]
            return file

    def write(self, file, data, offset):
        with self.lock:
            path, record = self._open[file]
            is_growth = offset + len(data) > os.fstat(file).st_size
            fitting = data[: self.room_bytes] if is_growth else data
            self.room_bytes -= len(fitting) * is_growth
            super().write(file, fitting, offset)
            record.unsynced.append((offset, fitting))
            if len(fitting) < len(data):
                raise OSError(errno.ENOSPC, "No space left on device")
            self.on_step(f"write {path.name}")

    def truncate(self, file, size):
        with self.lock:
            super().truncate(file, size)
            self._open[file][1].unsynced.append((size, None))

    def sync(self, file):
        with self.lock:
            if self.sync_fails:
                raise OSError(errno.EIO, "Input/output error")
            path, record = self._open[file]
            if not self.skips_sync(path):
                record.durable, record.unsynced = record.contents(record.unsynced), []
            self.on_step(f"sync {path.name}")

    def sync_directory(self, path):
        with self.lock:
            if not self.skips_sync(path):
                for change in [c for c in self._unsynced_names if next(iter(c)).parent == path]:
                    self._durable_names.update(change)
                    self._unsynced_names.remove(change)
            self.on_step(f"sync directory {path.name}")

    def skips_sync(self, path):
        return False

    def rename(self, source, target):
        with self.lock:
            super().rename(source, target)
            if source in self._names:
                self._name({target: self._names[source], source: None})
            self.on_step(f"rename {source.name}")

    def remove(self, path):
        with self.lock:
            super().remove(path)
            if path in self._names:
                self._name({path: None})
                self.on_step(f"remove {path.name}")

    def free_bytes(self, path):
        return self.room_bytes

    def copy_after_power_cut(self, directory, copy, random):
        with self.lock:
            _copy_at_rest(directory, copy)
            names = dict(self._durable_names)
            # A journal keeps the changes of names in order.
            for change in self._unsynced_names[: random.randint(0, len(self._unsynced_names))]:
                names.update(change)
            for path in {*names, *self._names}:
                target = copy / path.relative_to(directory)
                target.unlink(missing_ok=True)
                if names.get(path) is not None:
                    target.write_bytes(names[path].after_power_cut(random))

    def _name(self, change):
        self._unsynced_names.append(change)
        self._names = {path: file for path, file in (self._names | change).items() if file}


def _copy_at_rest(directory, copy):
    """RocksDB's threads keep working, so copy until nothing changed during the copy."""

    def listing():
        return [(path, path.stat().st_size) for path in sorted(Path(directory).rglob("*"))]

    for _ in range(100):
        shutil.rmtree(copy, ignore_errors=True)
        try:
            before = listing()
            shutil.copytree(directory, copy)
            if listing() == before:
                return
        except OSError:
            continue
    raise AssertionError(f"{directory} never came to rest")


class MemoryBucket(Bucket):
    def __init__(self, objects=(), on_step=lambda step: None):
        self.objects = dict(objects)
        self.on_step = on_step
        self.fails = lambda path: False
        self.is_read_only = False

    async def get(self, path):
        self._reach(path)
        return self.objects.get(path)

    async def put(self, path, data):
        self._reach(path)
        if self.is_read_only:
            raise UnavailableError("the bucket takes no writes")
        self.objects[path] = data
        self.on_step(f"put {path}")

    async def create(self, path, data):
        if await self.get(path) is not None:
            return False
        await self.put(path, data)
        return True

    async def delete(self, path, *, shred=False):
        self._reach(path)
        self.objects.pop(path, None)
        self.on_step(f"delete {path}")

    async def list(self, prefix, *, after=""):
        self._reach(prefix)
        folder = prefix and prefix.rstrip("/") + "/"
        return sorted(path for path in self.objects if path.startswith(folder) and path > after)

    def _reach(self, path):
        if self.fails(path):
            raise UnavailableError("the bucket is down")
