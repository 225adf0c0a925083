"""Every write whose order against a power cut matters goes through a Disk.

A test passes its own, which forgets what was not synced. Reads need no such door.
"""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from memshard.protos.errors import DiskFullError


@contextlib.contextmanager
def reporting_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFullError("the shard's disk is full") from None
        raise


class Disk:
    def open(self, path: Path) -> int:
        """For reading and writing. A missing file is made, readable by its owner alone."""
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def close(self, file: int) -> None:
        os.close(file)

    def write(self, file: int, data: bytes, offset: int) -> None:
        written = 0
        while written < len(data):
            written += os.pwrite(file, data[written:], offset + written)

    def truncate(self, file: int, size: int) -> None:
        os.ftruncate(file, size)

    def sync(self, file: int) -> None:
        getattr(os, "fdatasync", os.fsync)(file)

    def sync_directory(self, path: Path) -> None:
        """After a power cut a synced file can exist without its name, unless this ran too."""
        directory = os.open(path, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)

    def rename(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def free_bytes(self, path: Path) -> int:
        return shutil.disk_usage(path).free

    def make_directory(self, path: Path) -> None:
        if not path.is_dir():
            self.make_directory(path.parent)
            path.mkdir(mode=0o700, exist_ok=True)
            self.sync_directory(path.parent)

    def write_file(self, path: Path, data: bytes) -> None:
        """Make the contents durable. The name is not, until its directory is synced."""
        file = self.open(path)
        try:
            self.write(file, data, 0)
            self.truncate(file, len(data))
            self.sync(file)
        finally:
            self.close(file)

    def replace_file(self, path: Path, data: bytes) -> None:
        """After a crash the path holds the old contents or the new."""
        draft = path.with_name(path.name + ".new")
        self.write_file(draft, data)
        self.rename(draft, path)
        self.sync_directory(path.parent)

    def zero_file(self, path: Path) -> None:
        self.write_file(path, bytes(path.stat().st_size))
