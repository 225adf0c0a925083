import dataclasses
import uuid

import pytest

from memshard.common.bucket import Bucket, BucketSettings
from support.minio import running_minio
from support.simulated_disk import MemoryBucket
from support.storage_site import Site


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as (_, settings):
        yield settings


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.services)])
def bucket(request, tmp_path):
    if request.param == "directory":
        return Bucket.open(BucketSettings(bucket=str(tmp_path / "bucket")))
    settings = request.getfixturevalue("minio")
    return Bucket.open(dataclasses.replace(settings, bucket=f"{settings.bucket}/{uuid.uuid4()}"))


@pytest.fixture
async def site(tmp_path, bucket):
    """On a real bucket: a directory, and MinIO among the service tests."""
    site = Site(tmp_path, bucket)
    yield site
    await site.close()


@pytest.fixture
async def lab(tmp_path):
    """On a bucket in memory, which can be told to fail."""
    site = Site(tmp_path, MemoryBucket())
    yield site
    await site.close()
