"""No call goes on to a shard's process once another has claimed its name.

A process that reaches the bucket sees that and stops. For one that does not, routers look.
"""

import asyncio
import logging

from memshard.common.background import Poller
from memshard.common.bucket import Bucket
from memshard.protos.cluster_pb2 import Shard
from memshard.protos.errors import MemshardError
from memshard.router.shards import Shards

_POLL_S = 2.0

log = logging.getLogger(__name__)


class Epochs:
    def __init__(self, bucket: Bucket, shards: Shards) -> None:
        self._bucket = bucket
        self._shards = shards
        # The claimed epoch of each shard whose new process has not answered yet.
        self._awaited: dict[str, int] = {}
        self.poller = Poller("the shards' claims", self._check_all, _POLL_S)

    async def _check_all(self) -> None:
        await asyncio.gather(*map(self._check, self._shards.rings.current.members))

    async def _check(self, shard: str) -> None:
        peers = self._shards.peers
        try:
            stats = Shard.FromString(await peers[shard].call("GetEpoch", b"", _POLL_S)).stats
        except MemshardError:
            pass
        else:
            self._awaited.pop(shard, None)
            if not stats["bucket_ok"] and (claimed := await self._claimed(shard)) > stats["epoch"]:
                log.warning("a process of %s was replaced but still runs; refusing it", shard)
                self._awaited[shard] = claimed
        if shard in self._awaited:
            await peers.redial(shard, self._awaited[shard])

    async def _claimed(self, shard: str) -> int:
        paths = await self._bucket.list(f"shards/{shard}/claims")
        return int(paths[-1].rpartition("/")[2]) if paths else 0
