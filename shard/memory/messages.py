"""A scope's messages. Their words stay in storage; only catalog and index are in memory."""

from datetime import datetime

from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import NotFoundError
from memshard.shard.memory.catalog import Catalog
from memshard.shard.memory.ledger import MESSAGE, Ledger
from memshard.shard.memory.message_input import text_of
from memshard.shard.recall.context import without_context
from memshard.shard.recall.message_index import MessageIndex


class Messages:
    __slots__ = ("_ledger", "catalog", "index")

    def __init__(self, ledger: Ledger, catalog: Catalog, index: MessageIndex) -> None:
        self._ledger = ledger
        self.catalog = catalog
        self.index = index

    def position_of(self, message_id: str) -> int:
        position = self.catalog.positions.get(message_id)
        if position is None:
            raise NotFoundError(f"this scope has no message {message_id[:80]!r}")
        return position

    def stored(self, position: int) -> bytes:
        return self._ledger.get(MESSAGE, self.catalog.ordinals[position])

    def read(self, position: int) -> pb.Message:
        return pb.Message.FromString(self.stored(position))

    def find(self, message_id: str) -> pb.Message | None:
        position = self.catalog.positions.get(message_id)
        return None if position is None else self.read(position)

    def add(self, message: pb.Message) -> bytes:
        """Returns its row."""
        ordinal, data = self._ledger.next_ordinal(), message.SerializeToString()
        self._ledger.put(MESSAGE, ordinal, data)
        self.load(ordinal, message)
        return data

    def load(self, ordinal: int, message: pb.Message) -> None:
        at = datetime.fromisoformat(message.at)
        self.catalog.add(ordinal, message, at.timestamp())
        self.index.add(
            without_context(text_of(message)),
            role=message.role,
            speaker=message.name or message.author,
            conversation=message.conversation,
            at=at,
        )

    def update(self, position: int, message: pb.Message) -> None:
        self._ledger.put(MESSAGE, self.catalog.ordinals[position], message.SerializeToString())
        self._ledger.header.edits += 1
        self.catalog.update(position, message)

    def remove(self, position: int) -> None:
        self._ledger.forget(MESSAGE, self.catalog.ordinals[position])
        self.catalog.remove(position)
        self.index.remove(position)
