"""A shard's real engine and storage in the caller's process, with a clock that can be moved."""

import time
from pathlib import Path
from typing import Any, Self

from memshard.common.bucket import Bucket, BucketSettings
from memshard.common.settings import DAY_S
from memshard.protos import memory_pb2 as pb
from memshard.protos.peers_pb2 import ScopesPart
from memshard.protos.scopes import scope_key
from memshard.shard.calls import settled
from memshard.shard.service import OPERATIONS, ShardService
from memshard.shard.settings import EngineSettings
from memshard.shard.storage.keyring import ensure_master_key
from memshard.shard.storage.storage import StorageSettings


class Engine:
    def __init__(self, directory: Path, **settings: Any) -> None:
        self.directory = directory
        self.bucket_directory = directory / "bucket"
        self.shard_directory = directory / "shard"
        self.days_ahead: float = 0
        self._settings = settings

    async def __aenter__(self) -> Self:
        key_file = self.directory / "master.key"
        ensure_master_key(key_file)
        self.service = await ShardService.open(
            self.shard_directory,
            "shard-0",
            Bucket.open(BucketSettings(bucket=str(self.bucket_directory))),
            EngineSettings(storage=StorageSettings(master_key_file=key_file), **self._settings),
            lambda: time.time() + self.days_ahead * DAY_S,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.service.close()

    async def call(self, method: str, user: str = "", **fields: Any) -> Any:
        return await self.send(
            method, user, OPERATIONS[method].request(**fields).SerializeToString()
        )

    async def send(self, method: str, user: str, body: bytes) -> Any:
        key = scope_key("default", "user", user) if user else b""
        reply = await settled(self.service.handle(method, key, body))
        # A router makes the caller's page from the parts of all shards.
        kind: Any = ScopesPart if method == "ListScopes" else OPERATIONS[method].response
        return kind.FromString(reply)

    async def export(self, user: str) -> list[pb.Record]:
        records: list[pb.Record] = []
        token = ""
        while True:
            page = await self.call("Export", user, page_token=token, page_size=1000)
            records += page.records
            if not (token := page.next_page_token):
                return records
