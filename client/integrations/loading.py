"""Sends rows in batches, each scope's in their order. A refused row costs only itself."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from memshard.client.clients import Client
from memshard.client.conversation import Learn
from memshard.client.encoding import in_batches
from memshard.client.integrations.files import Entry, Problem, Row, ScopeName
from memshard.client.results import Imported, Remembered
from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import AlreadyExistsError, InvalidArgumentError

_INDEX = re.compile(r"^(message|record) 0: ")
_WAITING_ROWS = 2000
_WAITING_BYTES = 16 * limits.MIB


@dataclass
class Counts:
    stored: int = 0
    known: int = 0
    forgotten: int = 0
    expired: int = 0
    failed: int = 0
    scopes: int = 0


class Loader:
    def __init__(self, client: Client, learn: Learn, report: Callable[[Problem], None]) -> None:
        self._client = client
        self._learn: Learn = learn
        self._report = report
        self._counts = Counts()
        self._scopes: set[ScopeName] = set()

    def load(self, entries: Iterable[Entry]) -> Counts:
        waiting: list[Row] = []
        waiting_bytes = 0
        for entry in entries:
            if isinstance(entry, Problem):
                self._note(entry)
            elif _has_expired(entry.item):
                self._counts.expired += 1
            else:
                waiting.append(entry)
                waiting_bytes += entry.item.ByteSize()
                if len(waiting) == _WAITING_ROWS or waiting_bytes > _WAITING_BYTES:
                    self._flush(waiting)
                    waiting, waiting_bytes = [], 0
        self._flush(waiting)
        self._counts.scopes = len(self._scopes)
        return self._counts

    def _flush(self, waiting: list[Row]) -> None:
        by_scope: dict[ScopeName, list[Row]] = {}
        for row in waiting:
            by_scope.setdefault(row.scope, []).append(row)
        for rows in by_scope.values():
            start = 0
            for batch in in_batches(row.item for row in rows):
                self._send(rows[start : start + len(batch)])
                start += len(batch)

    def _send(self, rows: list[Row]) -> None:
        try:
            reply = self._store(rows)
        except (InvalidArgumentError, AlreadyExistsError) as error:
            if len(rows) == 1:
                self._note(Problem(rows[0].place, _INDEX.sub("", str(error))))
            else:
                # A call stores all or nothing, so halve it until the fault stands alone.
                self._send(rows[: len(rows) // 2])
                self._send(rows[len(rows) // 2 :])
            return
        self._scopes.add(rows[0].scope)
        self._counts.stored += reply.stored
        self._counts.forgotten += reply.forgotten
        self._counts.known += len(rows) - reply.stored - reply.forgotten

    def _store(self, rows: list[Row]) -> Remembered | Imported:
        scope = self._client.scope(*rows[0].scope)
        if messages := [row.item for row in rows if isinstance(row.item, pb.Message)]:
            return scope.remember(messages, learn=self._learn, skip_forgotten=True)
        records = (row.item for row in rows if isinstance(row.item, pb.Record))
        return scope.import_records(records)

    def _note(self, problem: Problem) -> None:
        self._counts.failed += problem.is_failure
        self._report(problem)


def _has_expired(item: pb.Message | pb.Record) -> bool:
    if not isinstance(item, pb.Message) or not item.expires_at:
        return False
    # Without an offset, only the server knows the zone.
    expiry = datetime.fromisoformat(item.expires_at)
    return expiry.tzinfo is not None and expiry <= datetime.now(UTC)
