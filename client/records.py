"""Export and import. A record is `memshard.v1.Record` in protobuf's JSON mapping, as a dict."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf import json_format

from memshard.client.encoding import in_batches
from memshard.client.results import Imported, Json
from memshard.client.scope import Scope
from memshard.client.steps import Page, Steps, listing, operation
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import InvalidArgumentError

# Protobuf overflows on 1e999 as an enum, and raises SystemError for a lone surrogate in a name.
_UNREADABLE = (
    json_format.ParseError,
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
    SystemError,
)


class Records(Scope):
    @listing
    def export(self, *, page_size: int | None = None) -> Steps[Page[Json]]:
        """All of the scope, with history, as dicts such as `{"message": {"id": …}}`."""
        return self._list("Export", "records", _as_dict, page_size=page_size or 1000)

    @operation
    def import_records(self, records: Iterable[Mapping[str, Any] | pb.Record]) -> Steps[Imported]:
        """Store exported records as they are, in order. Known and forgotten ones are skipped."""
        if isinstance(records, str | Mapping) or not isinstance(records, Iterable):
            raise InvalidArgumentError("records must be a list or iterator of exported records")
        total = pb.ImportResponse()
        for batch in in_batches(map(parse_record, records)):
            reply = yield from self._call("Import", self._session.long, records=batch)
            total.stored += reply.stored
            total.skipped += reply.skipped
            total.forgotten += reply.forgotten
        return Imported(total)


def parse_record(record: Mapping[str, Any] | pb.Record) -> pb.Record:
    if isinstance(record, pb.Record):
        return record
    try:
        return json_format.ParseDict(dict(record), pb.Record())
    except _UNREADABLE as error:
        cause = " ".join(str(error).split())
        raise InvalidArgumentError(f"not an exported record: {cause}") from None


def _as_dict(record: pb.Record) -> Json:
    return json_format.MessageToDict(record, preserving_proto_field_name=True)
