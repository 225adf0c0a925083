"""What S3 and its imitations may answer, from a scripted endpoint and from MinIO."""

import asyncio
import contextlib
import dataclasses

import pytest
from aiohttp import test_utils, web

from memshard.common.bucket import Bucket, BucketSettings
from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError, UnavailableError
from memshard.testing import Server

STAMPED = {"ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def refusal(status, code):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>")


class ScriptedS3:
    def __init__(self):
        self.objects = {}
        self.conflicts = self.lost_replies = 0
        self.is_conditional = True
        self.old_version_status = None
        """If set, each object has a version, and this answers a read of it after its deletion."""

    async def handle(self, request):
        key, body = request.path.removeprefix("/b/"), await request.read()
        if "list-type" in request.query:
            return self._page(
                request.query["prefix"], int(request.query.get("continuation-token", 0))
            )
        if "delete" in request.query:
            key = body.decode().partition("<Key>")[2].partition("</Key>")[0]
            del self.objects[key]
            deleted = f"<DeleteResult><Deleted><Key>{key}</Key></Deleted></DeleteResult>"
            return web.Response(text=deleted)
        if "versionId" in request.query:
            return web.Response(status=self.old_version_status, headers=STAMPED)
        if request.method == "PUT":
            return self._put(key, body, "If-None-Match" in request.headers)
        if key not in self.objects:
            return refusal(404, "NoSuchKey")
        return web.Response(body=self.objects[key], headers=STAMPED)

    def _put(self, key, body, only_if_absent):
        if self.conflicts:
            self.conflicts -= 1
            return refusal(409, "ConditionalRequestConflict")
        if only_if_absent and self.is_conditional and key in self.objects:
            return refusal(412, "PreconditionFailed")
        self.objects[key] = body
        if self.lost_replies:
            self.lost_replies -= 1
            return refusal(500, "InternalError")
        version = {"x-amz-version-id": "v1"} if self.old_version_status else {}
        return web.Response(headers=STAMPED | version)

    def _page(self, prefix, number):
        """An empty page, then one key a page, in no order and whatever `start-after` says."""
        keys = [key for key in self.objects if key.startswith(prefix)]
        text = f"<NextContinuationToken>{number + 1}</NextContinuationToken>" * (number < len(keys))
        if number:
            text += f"<Contents><Key>{keys[number - 1]}</Key><Size>1</Size>"
            text += "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
        return web.Response(text=f"<ListBucketResult>{text}</ListBucketResult>")


@contextlib.asynccontextmanager
async def scripted_s3():
    s3 = ScriptedS3()
    async with test_utils.RawTestServer(s3.handle, host="127.0.0.1") as server:
        s3.url = f"http://127.0.0.1:{server.port}"
        s3.open = lambda: Bucket.open(BucketSettings("s3://b", s3.url, "", "dummy", "dummy"))
        yield s3


@pytest.fixture
async def s3():
    async with scripted_s3() as running:
        yield running


async def test_a_create_is_sent_again_after_a_conflict(s3):
    s3.conflicts = 2
    assert await s3.open().create("keys/a", b"1")
    assert s3.objects == {"keys/a": b"1"}


async def test_a_conflict_that_lasts_is_not_taken_for_an_existing_object(s3):
    s3.conflicts = 100
    with pytest.raises(UnavailableError):
        await s3.open().create("keys/a", b"1")


async def test_a_create_whose_reply_was_lost_meets_its_own_object(s3):
    s3.lost_replies, bucket = 1, s3.open()
    assert not await bucket.create("claim", b"mine")
    assert await bucket.get("claim") == b"mine"


async def test_a_listing_is_whole_and_sorted_however_the_store_pages_it(s3):
    s3.objects = dict.fromkeys(["a/3", "a/1", "a/4", "a/2"], b"1")
    assert await s3.open().list("a") == ["a/1", "a/2", "a/3", "a/4"]
    assert await s3.open().list("a", after="a/2") == ["a/3", "a/4"]


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "http_proxy", "ALL_PROXY"])
async def test_no_variable_diverts_a_request_from_the_given_endpoint(s3, monkeypatch, variable):
    async with scripted_s3() as elsewhere:
        monkeypatch.setenv(variable, elsewhere.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        await s3.open().put("a", b"1")
    assert (s3.objects, elsewhere.objects) == ({"a": b"1"}, {})


async def test_a_variable_that_would_outrank_the_given_endpoint_is_refused(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{s3.url}/other")
    with pytest.raises(InvalidArgumentError, match="AWS_ENDPOINT_URL_S3"):
        s3.open()


@pytest.mark.parametrize("status", [None, 404, 400])
async def test_a_store_that_keeps_no_old_version_passes_the_check_and_is_left_empty(s3, status):
    s3.old_version_status = status
    await s3.open().check()
    assert s3.objects == {}


@pytest.mark.parametrize("status", [200, 403])
async def test_a_bucket_that_keeps_old_versions_is_refused(s3, status):
    s3.old_version_status = status
    with pytest.raises(FailedPreconditionError, match="versioning"):
        await s3.open().check()


async def test_a_server_does_not_start_on_a_store_that_ignores_conditional_writes(s3):
    s3.is_conditional = False
    keys = {"MEMSHARD_BUCKET_ACCESS_KEY": "dummy", "MEMSHARD_BUCKET_SECRET_KEY": "dummy"}
    server = Server(flags=["--bucket", "s3://b", "--bucket-endpoint", s3.url], env=keys)
    with pytest.raises(UnavailableError, match="ignores conditional writes"):
        await asyncio.to_thread(server.__enter__)


@pytest.mark.services
async def test_minio_lists_past_one_page_below_a_prefix(minio):
    bucket = Bucket.open(dataclasses.replace(minio, bucket=f"{minio.bucket}/long"))
    paths = [f"log/{number:04}" for number in range(1010)]
    for start in range(0, len(paths), 10):
        await asyncio.gather(*(bucket.put(path, b"") for path in paths[start : start + 10]))
    assert await bucket.list("log", after=paths[4]) == paths[5:]
