"""LangGraph's store on a throwaway PostgreSQL with pgvector, on loopback, with default durability.

Its async store batches concurrent calls, as memshard's async SDK does, so both stores are timed.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from memshard.loadtest.harness import CONCURRENCY, cpu_meter, require
from memshard.loadtest.peers import DIMENSIONS, TOP, MiniLM, System, Turn, Way, text_of

_START_S = 60
_CONNECTIONS = 4


@asynccontextmanager
async def opened(index_kind: str) -> AsyncIterator[System]:
    embedder = MiniLM()
    from langgraph.store.base import PutOp
    from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

    index: Any = {
        "dims": DIMENSIONS,
        "embed": embedder.embed_batch,
        "fields": ["text"],
        "ann_index_config": {"kind": index_kind},
    }
    async with AsyncExitStack() as stack:
        url, pid = stack.enter_context(_postgres())
        store: Any = stack.enter_context(PostgresStore.from_conn_string(url, index=index))
        store.setup()
        pool: Any = {"min_size": _CONNECTIONS, "max_size": _CONNECTIONS}
        batching: Any = await stack.enter_async_context(
            AsyncPostgresStore.from_conn_string(url, index=index, pool_config=pool)
        )

        async def load(user: str, turns: list[Turn]) -> None:
            await batching.abatch([PutOp(*_item(user, turn)) for turn in turns])

        async def analyze() -> None:
            store.conn.execute("VACUUM ANALYZE")

        async def search(user: str, query: str) -> list[str]:
            return [item.key for item in store.search((user,), query=query, limit=TOP)]

        async def write(user: str, turn: Turn) -> None:
            store.put(*_item(user, turn))

        async def search_batching(user: str, query: str) -> list[str]:
            return [item.key for item in await batching.asearch((user,), query=query, limit=TOP)]

        async def write_batching(user: str, turn: Turn) -> None:
            await batching.aput(*_item(user, turn))

        ways = [
            Way("one at a time", 1, search, write),
            Way(f"{CONCURRENCY} in flight", CONCURRENCY, search_batching, write_batching),
        ]
        meters = {"postgres": cpu_meter(pid, descendants=True)}
        packages = ["langgraph-checkpoint-postgres"]
        yield System(packages, ways, load, _CONNECTIONS, analyze, meters, embedder)


def _item(user: str, turn: Turn) -> tuple[tuple[str], str, dict[str, str]]:
    return (user,), turn["id"], {"text": text_of(turn)}


@contextmanager
def _postgres() -> Iterator[tuple[str, int]]:
    """Yields the URL and the process id."""
    initdb = shutil.which("initdb")
    require(initdb, "put PostgreSQL's programs (initdb, postgres), with pgvector, on PATH")
    programs = Path(str(initdb)).resolve().parent
    # PostgreSQL does not run as root.
    account = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        password, data, log = secrets.token_hex(16), Path(folder, "data"), Path(folder, "log")
        Path(folder, "password").write_text(password)
        if account:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, account)
        with log.open("wb") as output:
            run: dict[str, Any] = {"user": account, "cwd": folder}
            run |= {"stdout": output, "stderr": output}
            create = ["-D", str(data), "-U", "bench", "-A", "scram-sha-256", "--pwfile=password"]
            create += ["--encoding=UTF8", "--locale=C"]
            made = subprocess.run([programs / "initdb", *create], check=False, **run)
            require(not made.returncode, f"initdb failed:\n{log.read_text()}")
            port = _free_port()
            listen = ["-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
            with subprocess.Popen([programs / "postgres", *listen], **run) as server:
                try:
                    give_up = time.monotonic() + _START_S
                    while "ready to accept connections" not in (said := log.read_text()):
                        waiting = server.poll() is None and time.monotonic() < give_up
                        require(waiting, f"PostgreSQL did not start:\n{said}")
                        time.sleep(0.05)
                    yield f"postgresql://bench:{password}@127.0.0.1:{port}/postgres", server.pid
                finally:
                    server.send_signal(signal.SIGINT)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
