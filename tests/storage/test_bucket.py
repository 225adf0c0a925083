import asyncio
import dataclasses
import shutil
import signal

import pytest

from memshard.common.bucket import Bucket, BucketSettings
from memshard.protos.errors import InvalidArgumentError, UnavailableError
from support.minio import running_minio


def every_call(bucket):
    return (
        bucket.get("a/b"),
        bucket.put("a/b", b"1"),
        bucket.create("a/c", b"1"),
        bucket.delete("a/b"),
        bucket.list("a"),
    )


async def assert_every_call_fails(bucket):
    outcomes = await asyncio.gather(*every_call(bucket), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [UnavailableError] * 5


async def test_objects_are_put_listed_by_folder_and_deleted(bucket):
    assert (await bucket.get("a/1"), await bucket.list("a")) == (None, [])
    for path in ("a/2", "a/1", "a/deep/3", "ab/1"):
        await bucket.put(path, path.encode())
    await bucket.put("a/1", b"")

    assert (await bucket.get("a/1"), await bucket.get("a/2")) == (b"", b"a/2")
    assert await bucket.list("a") == await bucket.list("a/") == ["a/1", "a/2", "a/deep/3"]
    assert await bucket.list("a", after="a/1") == ["a/2", "a/deep/3"]
    for _ in range(2):
        await bucket.delete("a/2", shred=True)
    assert await bucket.list("") == ["a/1", "a/deep/3", "ab/1"]


async def test_of_many_concurrent_creates_exactly_one_wins(bucket):
    won = await asyncio.gather(*(bucket.create("claim", b"%d" % n) for n in range(12)))
    assert won.count(True) == 1
    assert await bucket.get("claim") == b"%d" % won.index(True)


async def test_a_directory_that_vanishes_is_unavailable_not_empty(tmp_path):
    bucket = Bucket.open(BucketSettings(bucket=str(tmp_path / "bucket")))
    await bucket.put("a/b", b"1")
    shutil.rmtree(tmp_path / "bucket")
    await assert_every_call_fails(bucket)


async def test_a_path_cannot_leave_the_directory(tmp_path):
    bucket = Bucket.open(BucketSettings(bucket=str(tmp_path / "bucket")))
    for path in ("../outside", str(tmp_path / "outside")):
        with pytest.raises(InvalidArgumentError):
            await bucket.put(path, b"1")


@pytest.mark.parametrize("url", ["s3://b", "gs://b", "az://b"])
def test_a_cloud_bucket_without_keys_is_refused_when_it_is_opened(url):
    with pytest.raises(InvalidArgumentError, match="--bucket-ambient-credentials"):
        Bucket.open(BucketSettings(bucket=url, bucket_endpoint="http://127.0.0.1:1"))


@pytest.mark.services
@pytest.mark.parametrize("wrong", [{"bucket": "s3://absent"}, {"bucket_secret_key": "wrongsecret"}])
async def test_a_wrong_bucket_name_or_key_is_unavailable_not_empty(minio, wrong):
    await assert_every_call_fails(Bucket.open(dataclasses.replace(minio, **wrong)))


@pytest.mark.services
async def test_a_frozen_or_dead_s3_server_is_unavailable(tmp_path):
    with running_minio(tmp_path) as (process, settings):
        bucket = Bucket.open(dataclasses.replace(settings, bucket_timeout_s=0.5))
        process.send_signal(signal.SIGSTOP)
        await assert_every_call_fails(bucket)
        process.kill()
        process.wait()
        await assert_every_call_fails(bucket)


async def test_deleting_leaves_no_empty_folder_and_fails_no_write_beside_it(tmp_path):
    bucket = Bucket.open(BucketSettings(bucket=str(tmp_path)))

    async def churn(path):
        for _ in range(20):
            assert await bucket.create(path, b"1")
            await bucket.delete(path)

    await asyncio.gather(*(churn(f"scopes/name/generation/{number}") for number in range(3)))
    assert list((tmp_path / "scopes").iterdir()) == []
