"""Storage's small JSON files carry a format number, and a newer one is refused unread."""

from typing import TypeVar

import msgspec

from memshard.protos.errors import DataLossError, FailedPreconditionError

FORMAT = 1


class Document(msgspec.Struct, kw_only=True):
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


D = TypeVar("D", bound=Document)


def decode(kind: type[D], data: bytes, where: object) -> D:
    try:
        check_format(msgspec.json.decode(data, type=Document).format, where)
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise DataLossError(f"{where} is damaged: {error}") from None


def check_format(found: int, where: object) -> None:
    if found > FORMAT:
        raise FailedPreconditionError(
            f"{where} has format {found}, and this memshard reads up to {FORMAT}: upgrade it"
        )
