"""The private folder for the sockets of `serve`. A start removes those that killed servers left."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "memshard-sockets."
_TIME_TO_LOCK_S = 60


@contextlib.contextmanager
def socket_folder() -> Iterator[str]:
    """Not in the data directory, whose path may be too long for a socket."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # It may be in use, or another user's.
        with contextlib.suppress(OSError):
            _remove_if_abandoned(folder)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as own, _opened(own) as descriptor:
        # The kernel lets go of it however the process ends.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield own


def _remove_if_abandoned(folder: Path) -> None:
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        status, sockets = os.fstat(descriptor), os.listdir(descriptor)
        is_just_made = not sockets and time.time() < status.st_mtime + _TIME_TO_LOCK_S
        if status.st_uid == os.getuid() and not is_just_made:
            for name in sockets:
                os.unlink(name, dir_fd=descriptor)
            folder.rmdir()


@contextlib.contextmanager
def _opened(folder: str | Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
