"""How much faster a shard's log replays than its writes were taken.

Writes single messages through the SDK, stops the server, deletes the shard's directory, and times
the whole `memshard wal replay` command from the bucket alone. Then counts what came back.
"""

import asyncio
import resource
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memshard.loadtest.harness import (
    CONCURRENCY,
    Report,
    Row,
    Stopwatch,
    finish,
    flag_parser,
    for_each,
    positive,
    progress,
    require,
)
from memshard.loadtest.invented import Inventor
from memshard.loadtest.target import serving


async def run(flags: Any) -> Report:
    report, inventor = Report(), Inventor()
    texts = [inventor.text() for _ in range(flags.writes)]
    async with serving() as target:
        server = target.server
        assert server is not None
        users = [target.client.user(f"user-{number}") for number in range(flags.users)]

        async def write(number: int) -> None:
            await users[number % len(users)].remember(texts[number], learn="off")

        progress(f"writing {flags.writes:,} messages")
        watch = Stopwatch(target.meters)
        watch.latencies_s = await for_each(range(flags.writes), write, CONCURRENCY)
        written = watch.stop()
        # A server that stops waits for its open streams.
        await target.client.close()
        server.stop()

        (directory,) = (file.parent for file in server.data.glob("shards/*/shard.json"))
        shutil.rmtree(directory)
        seconds, cpu_s = await _replay(server.data / "bucket", directory)

        server.start()
        with server.client() as client:
            found = sum(1 for n in range(flags.users) for _ in client.user(f"user-{n}").messages())
        require(found == flags.writes, f"{found:,} of {flags.writes:,} messages came back")

    per_s = flags.writes / seconds
    details = {"writes": str(written), "replay": f"CPU µs {cpu_s * 1e6 / flags.writes:,.1f}"}
    report.add(
        Row("Replay", per_s, "writes/s"),
        Row("Replay over writes", per_s / written.per_s, "times", ("at least", 10), details),
    )
    return report


async def _replay(bucket: Path, directory: Path) -> tuple[float, float]:
    """The command's wall and CPU seconds, the interpreter's start included."""

    def children_cpu_s() -> float:
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))

    started, cpu_before = time.perf_counter(), children_cpu_s()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "memshard", "wal", "replay"),
        *("--bucket", bucket, "--shard", directory.name, "--into", directory),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()
    require(process.returncode == 0, f"the replay failed: {output}")
    require("from the snapshot" not in output, "a snapshot spared the replay some work: write less")
    return time.perf_counter() - started, children_cpu_s() - cpu_before


def parse_flags(arguments: Sequence[str] | None = None) -> Any:
    parser = flag_parser("replay", __doc__)
    parser.add_argument("--writes", type=positive(int), default=200_000, help="messages (200000)")
    parser.add_argument("--users", type=positive(int), default=200, help="who write them (200)")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    finish(run, parse_flags())
