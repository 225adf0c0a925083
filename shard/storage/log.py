"""The write-ahead log on disk: files named for their first sequence, only the last one growing.

One group is written at a time, and synced before the next. So a crash can tear only the very
last group, and damage anywhere else is never mistaken for a crash.
"""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from memshard.common.disk import Disk, reporting_full_disk
from memshard.protos.errors import DataLossError, DiskFullError
from memshard.shard.storage.log_format import Group, LogDamageError, decode_groups

logger = logging.getLogger(__name__)


def segments(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.log"))


def first_sequence(segment: Path) -> int:
    return int(segment.stem)


def read_segment(segment: Path, *, is_last: bool) -> Iterator[Group]:
    """A torn tail ends the last file quietly: it was never acknowledged."""
    try:
        yield from decode_groups(segment.read_bytes(), segment, first_sequence(segment))
    except LogDamageError as damage:
        if not (is_last and damage.at_tail):
            raise


def read_log(folder: Path, after: int) -> Iterator[Group]:
    """Every group past `after`, with no gap. Changes nothing."""
    files = segments(folder)
    for segment, following in zip(files, [*files[1:], None], strict=False):
        if following and first_sequence(following) <= after + 1:
            continue
        if first_sequence(segment) > after + 1:
            raise DataLossError(f"the log has a gap: sequence {after + 1} is not before {segment}")
        for group in read_segment(segment, is_last=following is None):
            if group.sequence > after:
                after = group.sequence
                yield group


def start_log(folder: Path, after: int, disk: Disk) -> Path:
    """Make the empty file whose first group will follow `after`."""
    disk.make_directory(folder)
    segment = folder / f"{after + 1:020}.log"
    disk.write_file(segment, b"")
    disk.sync_directory(folder)
    return segment


class Log:
    """Appends. Used by one thread at a time."""

    def __init__(self, folder: Path, disk: Disk, segment_bytes: int) -> None:
        self._folder, self._disk, self._segment_bytes = folder, disk, segment_bytes
        self.segment = segments(folder)[-1]
        self.sequence, self.size = first_sequence(self.segment) - 1, 0
        for group in read_segment(self.segment, is_last=True):
            self.sequence, self.size = group.sequence, self.size + len(group.data)
        self._file = disk.open(self.segment)

    def repair(self) -> None:
        """Cut off a torn tail, keeping it aside, and make durable what a killed process left."""
        if self.segment.stat().st_size > self.size:
            torn = self.segment.read_bytes()[self.size :]
            self._disk.replace_file(self._folder / f"{self.sequence + 1:020}.torn", torn)
            logger.warning("cut %d torn bytes off %s at %d", len(torn), self.segment, self.size)
            self._disk.truncate(self._file, self.size)
        self._disk.sync(self._file)
        self._disk.sync_directory(self._folder)

    def close(self) -> None:
        self._disk.close(self._file)

    def append(self, group: bytes) -> None:
        """After DiskFullError the log is as it was. After any other error, stop."""
        if self.size >= self._segment_bytes:
            self.roll()
        try:
            with reporting_full_disk():
                self._disk.write(self._file, group, self.size)
        except DiskFullError:
            self._disk.truncate(self._file, self.size)
            self._disk.sync(self._file)
            raise
        # Never retried: after a failed sync the kernel may have dropped the pages.
        self._disk.sync(self._file)
        self.sequence, self.size = self.sequence + 1, self.size + len(group)

    def roll(self) -> None:
        if not self.size:
            return
        try:
            with reporting_full_disk():
                segment = start_log(self._folder, self.sequence, self._disk)
        except DiskFullError:
            # Left there, it would claim sequences that the current file goes on to hold.
            for stray in segments(self._folder):
                if stray > self.segment:
                    self._disk.remove(stray)
            self._disk.sync_directory(self._folder)
            raise
        full, self._file = self._file, self._disk.open(segment)
        self._disk.close(full)
        self.segment, self.size = segment, 0


class LogFollower:
    """Reads what a Log has synced, a file at a time, without reading any byte twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._resume: tuple[Path, int, int] | None = None

    def read(self, after: int, live: Path, live_size: int) -> list[Group]:
        """The next groups past `after`. Of the file `live`, only `live_size` bytes are synced."""
        files = segments(self._folder)
        older = [file for file in files if first_sequence(file) <= after + 1]
        segment = older[-1] if older else files[0]
        sequence, offset = first_sequence(segment), 0
        if self._resume and self._resume[:2] == (segment, after):
            sequence, offset = after + 1, self._resume[2]
        with segment.open("rb") as file:
            file.seek(offset)
            data = file.read(live_size - offset if segment == live else -1)
        groups = list(decode_groups(data, segment, sequence, offset))
        if not groups or groups[-1].sequence <= after:
            raise LogDamageError(segment, offset + len(data), f"sequence {after + 1} is missing")
        self._resume = segment, groups[-1].sequence, offset + len(data)
        return [group for group in groups if group.sequence > after]


def removable(folder: Path, through: int) -> list[Path]:
    """The files that hold nothing past `through`, oldest first."""
    files = segments(folder)
    pairs = itertools.pairwise(files)
    return [file for file, following in pairs if first_sequence(following) <= through + 1]
