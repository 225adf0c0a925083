"""A shard's real engine and storage in the test's process, for tests that must move the clock."""

import time

from memshard.common.bucket import Bucket, BucketSettings
from memshard.protos.scopes import scope_key
from memshard.shard.service import OPERATIONS, ShardService
from memshard.shard.settings import EngineSettings
from memshard.shard.storage.keyring import ensure_master_key
from memshard.shard.storage.storage import StorageSettings

DAY_S = 86_400


class Engine:
    def __init__(self, directory, **settings):
        self.directory = directory
        self.bucket_directory = directory / "bucket"
        self.shard_directory = directory / "shard"
        self.days_ahead = 0
        self._settings = settings

    async def __aenter__(self):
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

    async def __aexit__(self, *_):
        await self.service.close()

    async def call(self, method, user="", **fields):
        operation = OPERATIONS[method]
        key = scope_key("default", "user", user) if user else b""
        reply = self.service.handle(method, key, operation.request(**fields).SerializeToString())
        return operation.response.FromString(reply if isinstance(reply, bytes) else await reply)

    async def export(self, user):
        records, token = [], ""
        while True:
            page = await self.call("Export", user, page_token=token, page_size=1000)
            records += page.records
            if not (token := page.next_page_token):
                return records
