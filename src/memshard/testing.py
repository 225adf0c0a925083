"""A throwaway server for tests: the real `memshard serve`, on loopback and a free port.

    with Server() as server, server.client() as client:
        client.user("ana").remember("I moved to Porto.")

It ignores the caller's MEMSHARD_* variables, so a test cannot reach a real bucket or model.
"""

import atexit
import contextlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, Unpack

from memshard.client.clients import AsyncClient, Client, Options
from memshard.protos.errors import FailedPreconditionError, UnavailableError

_READY = re.compile(r"^memshard is serving on 127\.0\.0\.1:(\d+)\s", re.MULTILINE)
_HTTP = re.compile(r"^memshard console and HTTP API: \S+:(\d+)\s", re.MULTILINE)
_START_SECONDS = 120
_STOP_SECONDS = 30


class Server:
    """Runs from `start()` or `with` until `close()`. `data`, if given, is kept afterwards."""

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        *,
        shards: int = 1,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="memshard-")
        self._process: subprocess.Popen[bytes] | None = None
        self._log_path = Path(self._scratch.name, "serve.log")
        self._log_path.touch()
        self.data = Path(self._scratch.name, "data") if data is None else Path(data)
        # A change to any of these takes effect at the next start.
        self.shards = shards
        self.flags = list(flags)
        self.env = dict(env or {})
        self.port = 0
        self._http_port = 0

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def http_address(self) -> str:
        """Of the HTTP API and the console, as HOST:PORT."""
        return f"127.0.0.1:{self._http_port}"

    @property
    def pid(self) -> int:
        """The process of `memshard serve`, which is the parent of the shards."""
        if self._process is None:
            raise FailedPreconditionError("the server is not running")
        return self._process.pid

    @property
    def log(self) -> str:
        """All that the server and its shards have printed, over every start."""
        return self._log_path.read_text(encoding="utf-8", errors="replace")

    def client(self, **options: Unpack[Options]) -> Client:
        return Client(self.address, **options)

    def async_client(self, **options: Unpack[Options]) -> AsyncClient:
        return AsyncClient(self.address, **options)

    def start(self) -> Self:
        """Return once it serves. A later start uses the same port and data."""
        if self._process is not None:
            raise FailedPreconditionError("the server is already running")
        command = [*_memshard_command(), "serve", "--data", str(self.data)]
        command += ["--port", str(self.port), "--http-port", str(self._http_port)]
        command += ["--shards", str(self.shards), *self.flags]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MEMSHARD_")}
        earlier_output = len(self.log)
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=inherited | self.env,
                process_group=0,
            )
        atexit.register(self.kill)
        try:
            self.port = self._wait_for_port(self._process, earlier_output)
        except BaseException:
            self.kill()
            raise
        if http := _HTTP.search(self.log, earlier_output):
            self._http_port = int(http[1])
        return self

    def stop(self) -> int | None:
        """Send SIGTERM and return the exit status, or None if it was not running."""
        if self._process is None:
            return None
        self._process.terminate()
        try:
            return self._process.wait(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """Send SIGKILL to the router and every shard, as a crash of the machine would."""
        process, self._process = self._process, None
        if process is None:
            return
        atexit.unregister(self.kill)
        # macOS answers EPERM for a group that holds only exited processes.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def restart(self) -> Self:
        self.stop()
        return self.start()

    def close(self) -> None:
        """Stop, and delete the log and the temporary data."""
        try:
            self.stop()
        finally:
            self._scratch.cleanup()

    def __enter__(self) -> Self:
        try:
            return self if self._process else self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for_port(self, process: subprocess.Popen[bytes], earlier_output: int) -> int:
        give_up = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < give_up:
            if ready := _READY.search(self.log, earlier_output):
                return int(ready[1])
            time.sleep(0.02)
        raise UnavailableError(f"memshard serve did not start:\n{self.log[earlier_output:]}")


def _memshard_command() -> list[str]:
    if importlib.util.find_spec("memshard.cli") is not None:
        return [sys.executable, "-m", "memshard"]
    if program := shutil.which("memshard"):
        return [program]
    raise FailedPreconditionError(
        "memshard-client holds no server: put the full package's `memshard` command on PATH"
    )
