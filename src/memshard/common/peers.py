"""How routers and shards reach a shard: with the cluster's secret, and by TLS between hosts."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from memshard.common.listening import is_local
from memshard.common.ring import shard_name
from memshard.common.settings import setting
from memshard.protos.errors import InvalidArgumentError, UnavailableError
from memshard.protos.stream import StreamClient
from memshard.protos.transport import CHANNEL_OPTIONS, bearer

SHORTEST_SECRET = 16

# A shard that does not answer holds this many calls of a router, and then refuses at once.
_CALLS_PER_SHARD = 4096
_UNREAD_FRAMES = 4
_EPOCH_KEY = "memshard-least-epoch"


@dataclass(frozen=True)
class PeerSettings:
    shard_address: str = setting(
        "",
        "Where every shard listens, with {shard} for its name or {number} for its number: "
        "{shard}.shards.example:7480, 127.0.0.1:75{number:02} or unix:/run/memshard/{shard}.",
    )
    shard_tls_ca: Path | None = setting(None, "The CA of the shards' certificates. Turns TLS on.")
    cluster_secret: str = setting("", "Shared by all routers and shards.", secret=True)

    def address_of(self, shard: str) -> str:
        return self.shard_address.format(shard=shard, number=int(shard.rpartition("-")[2]))


def check_secret(variable: str, secret: str) -> None:
    """It travels in a header, where a line break from a file would fail every call."""
    if len(secret) < SHORTEST_SECRET or not all("!" <= letter <= "~" for letter in secret):
        raise InvalidArgumentError(
            f"{variable} must be at least {SHORTEST_SECRET} ASCII characters, without spaces or "
            "line breaks; `openssl rand -hex 32` makes one"
        )


class Peers(dict[str, StreamClient]):
    """The stream to each shard, by its name, opened on first use."""

    def __init__(self, settings: PeerSettings) -> None:
        _check(settings)
        self._settings = settings
        self._metadata = bearer(settings.cluster_secret)
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._least_epochs: dict[str, int] = {}
        ca = settings.shard_tls_ca
        self._credentials = grpc.ssl_channel_credentials(ca.read_bytes()) if ca else None

    def __missing__(self, shard: str) -> StreamClient:
        address = self._settings.address_of(shard)
        if self._credentials is None:
            channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        else:
            channel = grpc.aio.secure_channel(address, self._credentials, CHANNEL_OPTIONS)
        self._channels[shard] = channel
        metadata = (*self._metadata, (_EPOCH_KEY, str(self._least_epochs.get(shard, 0))))
        self[shard] = StreamClient(
            channel, metadata, most_calls=_CALLS_PER_SHARD, most_unread=_UNREAD_FRAMES
        )
        return self[shard]

    async def redial(self, shard: str, least_epoch: int) -> None:
        """Look the shard's address up anew, and from now on refuse a process of a lower epoch."""
        self._least_epochs[shard] = least_epoch
        await self._hang_up(shard)

    def admit(self, metadata: Mapping[str, Any], epoch: int) -> None:
        ((name, expected),) = self._metadata
        if not hmac.compare_digest(str(metadata.get(name)).encode(), expected.encode()):
            # Not UNAUTHENTICATED: a router passes this on to a caller whose own key is fine.
            raise UnavailableError("the shard refused the connection: wrong cluster secret")
        if epoch < int(metadata.get(_EPOCH_KEY, 0)):
            raise UnavailableError("a replaced process answers at the shard's address; stop it")

    async def close(self) -> None:
        for shard in list(self):
            await self._hang_up(shard)

    async def _hang_up(self, shard: str) -> None:
        if shard in self:
            stream, channel = self.pop(shard), self._channels.pop(shard)
            await stream.close()
            await channel.close()


def _check(settings: PeerSettings) -> None:
    check_secret("MEMSHARD_CLUSTER_SECRET", settings.cluster_secret)
    try:
        addresses = {settings.address_of(shard_name(number)) for number in (0, 1)}
    except (LookupError, ValueError, AttributeError):
        addresses = set()
    if len(addresses) != 2:
        raise InvalidArgumentError(
            "--shard-address must hold {shard} or {number}, as in {shard}.shards.example:7480"
        )
    if settings.shard_tls_ca is None and not all(map(is_local, addresses)):
        raise InvalidArgumentError("shards on other hosts are reached by TLS: give --shard-tls-ca")
