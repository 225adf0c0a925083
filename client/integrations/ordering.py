"""Each scope's messages, oldest first, however a file lists them.

"I left Harbor" ends only a job that is known by then, and many exports begin with the newest.
"""

import contextlib
import math
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime

from memshard.client.integrations.files import Entry, Problem, Row, ScopeName
from memshard.client.integrations.times import instant
from memshard.protos import memory_pb2 as pb


def oldest_first(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Problems pass at once. An undated message stays behind the one that it follows."""
    scopes: dict[ScopeName, tuple[int, float]] = {}
    # Without a name, SQLite spills to a private file that no crash can leave behind.
    with contextlib.closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE rows (scope, at, place, message)")
        for entry in entries:
            if isinstance(entry, Problem):
                yield entry
                continue
            number, at = scopes.get(entry.scope, (len(scopes), -math.inf))
            if isinstance(entry.item, pb.Message) and entry.item.at:
                at = instant(datetime.fromisoformat(entry.item.at))
            scopes[entry.scope] = number, at
            row = number, at, entry.place, entry.item.SerializeToString()
            spool.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row)
        names = list(scopes)
        in_order = spool.execute("SELECT scope, place, message FROM rows ORDER BY scope, at, rowid")
        for number, place, message in in_order:
            yield Row(place, names[number], pb.Message.FromString(message))
