"""A server that runs for exactly as long as some `memshard mcp` uses its data directory.

It is nobody's child, so any client may quit first. Three file locks decide everything, and the
kernel releases them however a process ends:

    clients.lock   shared by the clients; the server waits to hold it alone, and then stops
    running.lock   held by the server
    start.lock     held by a client while it finds or starts the server
"""

import contextlib
import fcntl
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from memshard.cli.main import main
from memshard.protos.errors import UnavailableError

_READY = re.compile(
    r"^memshard console and HTTP API: (\S+)$.*^memshard is serving on (\S+)", re.M | re.S
)
_START_S = 120
_STOP_S = 10
_POLL_S = 0.02
_SHOWN_LOG_LINES = 5


class Access(NamedTuple):
    address: str
    console: str
    key: str
    """New at each start. It keeps out other users of this machine, who can reach the port."""


class SharedServer:
    def __init__(self, data: Path) -> None:
        self._data = data.expanduser().absolute()
        self._folder = self._data / "mcp"
        self._membership: int | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def is_current(self, access: Access) -> bool:
        return self._is_running() and self._key() == access.key

    def join(self) -> Access:
        """Find the server, or start it. Call it again if the server has died."""
        self._data.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.mkdir(0o700, exist_ok=True)
        if self._membership is None:
            self._membership = _open(self._folder / "clients.lock")
        # This waits for a server that is stopping.
        fcntl.flock(self._membership, fcntl.LOCK_SH)
        with self._lock("start.lock", fcntl.LOCK_EX):
            if not self._is_running():
                self._start()
            return self._wait_until_ready()

    def leave(self) -> None:
        """The last client waits for the server, so that the directory is free afterwards."""
        if self._membership is None:
            return
        try:
            fcntl.flock(self._membership, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        finally:
            os.close(self._membership)
            self._membership = None
        give_up = time.monotonic() + _STOP_S
        while self._is_running() and time.monotonic() < give_up:
            time.sleep(_POLL_S)

    def _start(self) -> None:
        key = secrets.token_hex(24)
        with open(_open(self._folder / "key", os.O_TRUNC), "w") as file:
            file.write(key)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MEMSHARD_TLS_")}
        with (
            self._lock("running.lock", fcntl.LOCK_EX) as running,
            open(_open(self._folder / "server.log", os.O_TRUNC | os.O_APPEND), "ab") as log,
        ):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self._data)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=inherited | {"MEMSHARD_ADMIN_KEY": key},
                pass_fds=[running],
                # A desktop client ends its tool's whole process group.
                start_new_session=True,
            )

    def _wait_until_ready(self) -> Access:
        log, give_up = self._folder / "server.log", time.monotonic() + _START_S
        while self._is_running() and time.monotonic() < give_up:
            if ready := _READY.search(log.read_text("utf-8", "replace")):
                return Access(address=ready[2], console=ready[1], key=self._key())
            time.sleep(_POLL_S)
        last_words = "\n".join(log.read_text("utf-8", "replace").splitlines()[-_SHOWN_LOG_LINES:])
        raise UnavailableError(
            f"the server for {self._data} did not start. To use one that already runs, give "
            f"--address. Its log, {log}, ends:\n{last_words}"
        )

    def _key(self) -> str:
        with open(os.path.join(self._folder, "key"), "rb", buffering=0) as file:
            return file.read().decode()

    def _is_running(self) -> bool:
        try:
            with self._lock("running.lock", fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    @contextlib.contextmanager
    def _lock(self, name: str, how: int) -> Iterator[int]:
        descriptor = _open(os.path.join(self._folder, name))
        try:
            fcntl.flock(descriptor, how)
            yield descriptor
        finally:
            os.close(descriptor)


def _open(path: str | Path, flags: int = 0) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)


def _serve(data: str) -> int:
    def stop_when_unused() -> None:
        # Never closed: a client that comes now must wait until this process is gone.
        fcntl.flock(_open(Path(data, "mcp", "clients.lock")), fcntl.LOCK_EX)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_unused, daemon=True).start()
    ports = ["--host", "127.0.0.1", "--port", "0", "--http", "--http-port", "0"]
    return main(["serve", "--data", data, *ports])


if __name__ == "__main__":
    sys.exit(_serve(sys.argv[1]))
