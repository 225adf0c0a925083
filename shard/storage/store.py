"""RocksDB holds the log's outcome up to one sequence, which is written in the same batch.

Its own log is off, and it has one column family, so what it flushes is always a prefix of ours.
"""

import asyncio
import string
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import rocksdict

from memshard.protos.errors import DataLossError
from memshard.protos.limits import MIB
from memshard.shard.storage import tables
from memshard.shard.storage.log_format import Entry

Row = tuple[bytes, bytes]

_PAGE_ROWS = 256
_PAGE_BYTES = MIB
# Each read after a range deletion sorts all of them that are still in memory.
_RANGES_PER_FLUSH = 256
_SIGNS_OF_DAMAGE = ("Corruption", "No such file", "does not exist")


class StoreDamageError(DataLossError):
    """RocksDB's files are wrong or missing. A rebuild from snapshot and log mends that."""


class Store:
    def __init__(self, path: Path, cache_mb: int, *, create: bool = False) -> None:
        self.on_damage: Callable[[Exception], None] = lambda error: None
        self._ranges = 0
        options = _options(cache_mb, create)
        try:
            # Unless the column family is named, rocksdict reopens it with a cache of its own.
            self._db: Any = rocksdict.Rdict(str(path), options, {"default": options})
        except Exception as error:
            self._raise(error)
        unlogged = rocksdict.WriteOptions()
        unlogged.disable_wal = True  # type: ignore[method-assign, assignment]
        self._db.set_write_options(unlogged)
        self._unlogged = unlogged
        self._slow_work = ThreadPoolExecutor(1, "memshard-rocksdb")
        if create:
            # A live key before each table stops a scan from wading through its deleted keys.
            for letter in string.ascii_lowercase:
                self._db.put(letter.encode(), b"")
        self.sequence = self.flushed = self.number(tables.APPLIED)

    def close(self) -> None:
        self._slow_work.shutdown()
        self._db.close()

    def cached_bytes(self) -> int:
        return self._db.property_int_value("rocksdb.block-cache-usage") or 0

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            self._raise(error)
        return value

    def number(self, key: bytes) -> int:
        return int.from_bytes(self.get(key) or b"", "big")

    def head(self, name: bytes) -> tables.Head | None:
        return tables.decode_head(self.get(tables.HEADS + name))

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[Row]:
        """The rows under `prefix` from `start` on, as they are at this call."""
        cursor = self._db.iter()
        cursor.seek(max(start, prefix if len(prefix) > 1 else prefix + b"\0"))
        return self._follow(cursor, prefix)

    def pages(self, prefix: bytes) -> Iterator[list[Row]]:
        """A scan in small parts that holds nothing open between them, so the caller may wait."""
        start = b""
        while page := self._page(prefix, start):
            yield page
            start = page[-1][0] + b"\0"

    def apply(self, entries: Iterable[Entry], sequence: int) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        # Of several writes to one key, such as a scope's header row, only the last costs anything.
        merged: tables.Changes = {}
        for _, _, ranges, changes in entries:
            if ranges:
                _fill(batch, merged)
                merged = {}
                for start, end in ranges:
                    batch.delete_range(start, end)
                self._ranges += len(ranges)
            merged.update(changes)
        merged[tables.APPLIED] = tables.NUMBER.pack(sequence)
        _fill(batch, merged)
        try:
            self._db.write(batch, self._unlogged)
        except Exception as error:
            self._raise(error)
        self.sequence = sequence
        if self._ranges >= _RANGES_PER_FLUSH:
            self._ranges = 0
            self._slow_work.submit(self._db.flush)

    def write_unlogged(self, changes: tables.Changes) -> None:
        """For what a crash may undo without harm."""
        self.apply([(b"", 0, (), changes)], self.sequence)

    async def flush(self) -> None:
        sequence = self.sequence
        await self._in_thread(self._db.flush)
        self.flushed = max(self.flushed, sequence)

    async def compact(self) -> None:
        """Give the space of deleted rows back to the disk now."""
        for table in (tables.DERIVED, tables.RECEIPTS, tables.ROWS):
            await self._in_thread(self._db.compact_range, *tables.span(table))

    async def checkpoint(self, path: Path) -> int:
        """Link the current files into `path`, and return the sequence that they hold."""
        # The checkpoint flushes too, but holds the interpreter while it does.
        await self.flush()
        try:
            rocksdict.Checkpoint(self._db).create_checkpoint(str(path))
        except Exception as error:
            self._raise(error)
        return self.sequence

    async def _in_thread(self, work: Callable[..., None], *args: bytes) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._slow_work, work, *args)
        except Exception as error:
            self._raise(error)

    def _page(self, prefix: bytes, start: bytes) -> list[Row]:
        page, size = [], 0
        for row in self.scan(prefix, start):
            page.append(row)
            size += len(row[1])
            if len(page) == _PAGE_ROWS or size >= _PAGE_BYTES:
                break
        return page

    def _follow(self, cursor: Any, prefix: bytes) -> Iterator[Row]:
        try:
            while cursor.valid() and (key := cursor.key()).startswith(prefix):
                yield key, cursor.value()
                cursor.next()
            # Without this, a corrupt block would look like the end of the rows.
            cursor.status()
        except Exception as error:
            # Left in the traceback, it would keep the database open.
            del cursor
            self._raise(error)

    def _raise(self, error: Exception) -> NoReturn:
        # rocksdict raises plain Exception for everything, so the text is all there is to go by.
        if any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
            damage = StoreDamageError(f"RocksDB is damaged: {error}")
            self.on_damage(damage)
            raise damage from None
        raise OSError(f"RocksDB failed: {error}") from None


def _fill(batch: rocksdict.WriteBatch, changes: tables.Changes) -> None:
    put = batch.put
    for key, value in changes.items():
        if value is None:
            batch.delete(key)
        else:
            put(key, value)


def _options(cache_mb: int, create: bool) -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(cache_mb * MIB))
    blocks.set_block_size(8192)
    blocks.set_bloom_filter(10, False)
    # Indexes and filters page through the cache, so memory does not grow with the data.
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(create)
    options.set_block_based_table_factory(blocks)
    # Sealed bytes do not compress.
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.set_write_buffer_size(16 * MIB)
    options.set_max_write_buffer_number(4)
    options.set_target_file_size_base(32 * MIB)
    # Most receipt lookups miss. This answers them without a search.
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_max_open_files(512)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(MIB // 8)
    options.set_stats_dump_period_sec(0)
    # Every snapshot uploads the manifest, which by default grows to 1 GiB before it starts afresh.
    options.set_max_manifest_file_size(4 * MIB)
    options.set_manifest_preallocation_size(0)
    return options
