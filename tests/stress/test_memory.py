"""A server's memory: each cache keeps to its setting, and failures leave nothing behind."""

import gc
import os
import sys
import time
import tracemalloc

import psutil
import pytest

from memshard.common.bucket import Bucket, BucketSettings
from memshard.protos.errors import InvalidArgumentError, UnavailableError
from memshard.protos.limits import MIB
from memshard.protos.memory_pb2 import Message
from memshard.shard.settings import MemorySettings
from memshard.testing import Server
from support.cluster import call
from support.engine import Engine
from support.simulated_disk import MemoryBucket
from support.storage_site import Site, read, write


@pytest.mark.parametrize("cache_mb", [1, 16])
async def test_rocksdb_caches_as_much_as_it_is_told(tmp_path, cache_mb):
    site = Site(tmp_path, MemoryBucket())
    storage = await site.open()
    await write(storage, "ana", {b"%d" % row: os.urandom(4096) for row in range(5000)})
    await storage.close()
    storage = await site.open(rocksdb_cache_mb=cache_mb)
    await read(storage, "ana")
    assert storage.stats()["rocksdb_cache_bytes"] == pytest.approx(cache_mb * MIB, rel=0.2)
    await site.close()


async def test_ever_new_words_do_not_pile_up_in_a_shard_with_a_small_cache(tmp_path):
    async with Engine(tmp_path, memory=MemorySettings(cache_mb=2)) as engine:

        async def blocks_after(numbers):
            for number in numbers:
                words = " ".join(f"w{number}x{place}" for place in range(500))
                await engine.call("Remember", "ana", messages=[Message(content=words)], learn="OFF")
                await engine.call("Erase", "ana")
            return sys.getallocatedblocks()

        before = await blocks_after(range(4))
        # A cached word is five blocks or more.
        assert await blocks_after(range(4, 44)) - before < 20_000


@pytest.mark.parametrize("writer", ["ana", "a new user, whose key goes first"])
async def test_failed_shipments_keep_no_copies_of_the_log(tmp_path, writer):
    site = Site(tmp_path, Bucket.open(BucketSettings(bucket=str(tmp_path / "bucket"))))
    storage = await site.open()
    await write(storage, "ana", {b"row": b"v"})
    await storage.ship()
    # The bucket can still be read.
    (tmp_path / "bucket/.incoming").rmdir()
    (tmp_path / "bucket/.incoming").touch()
    await write(storage, writer, {b"row": bytes(MIB)})
    # Reference counts alone must free them.
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(20):
            with pytest.raises(UnavailableError):
                await storage.try_to_ship()
        assert tracemalloc.get_traced_memory()[0] < 5 * MIB
    finally:
        tracemalloc.stop()
        gc.enable()
        await site.close()


def test_a_router_does_not_keep_the_requests_that_it_refused():
    with Server() as server:
        router = psutil.Process(server.pid)
        before = router.memory_info().rss
        for _ in range(5):
            for _ in range(20):
                with pytest.raises(InvalidArgumentError, match="scope"):
                    call(server.address, "Remember", messages=[Message(content="x" * 2 * MIB)])
            # The router collects its garbage once a second.
            time.sleep(1.1)
        assert router.memory_info().rss - before < 120 * MIB
