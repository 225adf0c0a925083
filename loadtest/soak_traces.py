"""What a soak leaves behind: its use of the machine, its log and its files."""

import contextlib
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from memshard.loadtest.soak_faults import ELDER, Site
from memshard.loadtest.soak_history import PRIVATE
from memshard.protos.errors import FailedPreconditionError
from memshard.protos.limits import MIB

# By unit: the most that still counts as level after a given use.
_LEVEL: dict[str, Callable[[float], float]] = {
    # Most of a large process is loaded at its start, which is no reason to allow it more.
    "MiB resident": lambda use: use + min(0.05 * use, 8),
    "threads": lambda use: use + 3,
    "descriptors": lambda use: use + 8,
    "MiB": lambda use: 1.25 * use + 1,
}


class Usage:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._snapshots: set[Path] = set()
        self._packs: set[str] = set()
        self.series: dict[tuple[str, str], list[float]] = defaultdict(list)

    def sample(self) -> None:
        # The server may be down, or a process just gone.
        with contextlib.suppress(psutil.Error, FailedPreconditionError):
            for name, process in self._site.processes().items():
                if name in ("router", ELDER):
                    self.series[name, "MiB resident"].append(_own_bytes(process) / MIB)
                    self.series[name, "threads"].append(process.num_threads())
                    self.series[name, "descriptors"].append(process.num_fds())
        for name, folder in (("bucket", self._site.bucket), ("volumes", self._site.server.data)):
            with contextlib.suppress(FileNotFoundError):
                size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
                self.series[name, "MiB"].append(size / MIB)
        with contextlib.suppress(FileNotFoundError):
            self._snapshots.update(self._site.bucket.glob("**/snapshots/*"))
            self._packs.update(path.name for path in self._site.bucket.glob("**/pack-*"))

    def seen_in_bucket(self) -> dict[str, int]:
        pruned = sum(not path.exists() for path in self._snapshots)
        return {
            "snapshots": len(self._snapshots),
            "snapshots pruned": pruned,
            "archive packs": len(self._packs),
        }

    def growth(self) -> Iterator[str]:
        for (name, unit), values in self.series.items():
            if not is_level(values, unit):
                middle, end = middle_and_end(values)
                yield f"does not level off: {name} went from {middle:.1f} to {end:.1f} {unit}"


def _own_bytes(process: psutil.Process) -> int:
    """Without the pages of libraries, which Linux can take back and so hide a leak."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def middle_and_end(values: Sequence[float]) -> tuple[float, float]:
    """The medians of the third and the last fifth."""
    fifth = max(len(values) // 5, 1)
    start = 2 * len(values) // 5
    return statistics.median(values[start : start + fifth]), statistics.median(values[-fifth:])


def is_level(values: Sequence[float], unit: str) -> bool:
    middle, end = middle_and_end(values)
    return end <= _LEVEL[unit](middle)


def faults_in_log(log: str) -> Iterator[str]:
    found: Counter[str] = Counter()
    for line in log.splitlines():
        if PRIVATE in line.lower():
            found["a user's text or id is in the log"] += 1
        elif line.startswith("Traceback"):
            found["a process printed a traceback"] += 1
        elif line.startswith("{") and line.endswith("}"):
            entry = json.loads(line)
            message, error = entry["message"], entry.get("error", "")
            if entry["level"] in ("error", "critical") and error != "UnavailableError":
                found[f"error in the log: {message} {error} {entry.get('frames', [])[-3:]}"] += 1
            elif " stopped (" in message and "status -9" not in message:
                found[f"unprovoked: {message}"] += 1
    return (f"{what} ({count} times)" for what, count in found.items())


def faults_in_files(directory: Path) -> Iterator[str]:
    # Longer than PRIVATE, which sealed bytes would spell by chance.
    plain = [f"like {PRIVATE}".encode(), *(f"{PRIVATE}-{n}-".encode() for n in range(3))]
    for file in directory.rglob("*"):
        if file.is_file() and any(map(file.read_bytes().__contains__, plain)):
            yield f"a user's text or id is readable in {file.relative_to(directory)}"
