"""The bucket: a directory, S3, GCS or Azure behind a few calls.

What a call has written is durable when it returns. A failure raises UnavailableError, and is
never reported as "absent".
"""

import asyncio
import contextlib
import hashlib
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import obstore
from obstore import exceptions, store

from memshard.common.disk import Disk
from memshard.common.settings import setting
from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError, UnavailableError

Paths = list[str]

_WRITE_RETRIES = 32
_CONFLICT_PAUSES_S = (0.05, 0.2, 0.8)
# obstore stops reading the proxy variables only when given a proxy, so here is one for no host.
_NO_PROXY = {"proxy_url": "http://127.0.0.1:0", "proxy_excludes": "*,0.0.0.0/0,::/0"}


@dataclass(frozen=True)
class BucketSettings:
    bucket: str = setting("", "A directory, or an s3://, gs:// or az:// URL. Must be unversioned.")
    bucket_endpoint: str = setting("", "The object store's URL, when it is not the provider's own.")
    bucket_region: str = setting("", "The S3 region.")
    bucket_access_key: str = setting("", "S3 access key id, or Azure account name.", secret=True)
    bucket_secret_key: str = setting(
        "", "S3 secret key, Azure account key, or GCS service account JSON.", secret=True
    )
    bucket_ambient_credentials: bool = setting(
        False, "Without keys, take credentials from the environment or the cloud's metadata server."
    )
    bucket_timeout_s: float = setting(10.0, "How long the object store may stay silent.")


class Bucket(ABC):
    """Paths are relative, with `/` between their parts."""

    location = ""
    """Tells this bucket from another without reaching it. Holds no credentials."""

    @staticmethod
    def open(settings: BucketSettings) -> "Bucket":
        if not settings.bucket:
            raise InvalidArgumentError("--bucket is required: a directory or a URL")
        url = urlsplit(settings.bucket)
        if url.scheme == "file":
            return DirectoryBucket(Path(unquote(url.path)))
        if "://" not in settings.bucket:
            return DirectoryBucket(Path(settings.bucket))
        return CloudBucket(url.scheme, settings)

    @abstractmethod
    async def get(self, path: str) -> bytes | None: ...

    @abstractmethod
    async def put(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    async def create(self, path: str, data: bytes) -> bool:
        """Write unless the path exists. A retried request can meet its own object: compare."""

    @abstractmethod
    async def delete(self, path: str, *, shred: bool = False) -> None:
        """A missing path is no error. `shred` overwrites first, where the store allows it."""

    @abstractmethod
    async def list(self, prefix: str, *, after: str = "") -> Paths:
        """Every full path below the folder `prefix`, at any depth, that sorts past `after`."""

    async def check(self) -> None:
        """Raise FailedPreconditionError if `create` can overwrite, or `delete` keeps a copy."""
        return


class DirectoryBucket(Bucket):
    """obstore's own directory store does not fsync, so this one writes the files itself."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self.location = str(self._root)
        self._incoming = self._root / ".incoming"
        self._disk = Disk()
        self._found_root = False

    async def get(self, path: str) -> bytes | None:
        with _reporting_failure():
            return await asyncio.to_thread(self._read, path)

    async def put(self, path: str, data: bytes) -> None:
        with _reporting_failure():
            await asyncio.to_thread(self._write, path, data, replace=True)

    async def create(self, path: str, data: bytes) -> bool:
        with _reporting_failure():
            return await asyncio.to_thread(self._write, path, data, replace=False)

    async def delete(self, path: str, *, shred: bool = False) -> None:
        with _reporting_failure():
            await asyncio.to_thread(self._delete, path, shred)

    async def list(self, prefix: str, *, after: str = "") -> Paths:
        with _reporting_failure():
            return await asyncio.to_thread(self._list, prefix, after)

    def _file(self, path: str) -> Path:
        if path.startswith("/") or any(part.startswith(".") for part in path.split("/")):
            raise InvalidArgumentError("a bucket path is relative, and no part starts with a dot")
        # A root that was there and is gone is an unmounted volume, not an empty bucket.
        # Read first, since another thread may be making the root right now.
        was_there = self._found_root
        if self._root.is_dir():
            self._found_root = True
        elif was_there:
            raise FileNotFoundError(f"{self._root} is gone")
        return self._root / path

    def _read(self, path: str) -> bytes | None:
        file = self._file(path)
        try:
            return file.read_bytes()
        except FileNotFoundError:
            return None

    def _write(self, path: str, data: bytes, *, replace: bool) -> bool:
        file = self._file(path)
        self._disk.make_directory(self._incoming)
        self._found_root = True
        draft = self._incoming / f"{_draft_stem(path)}.{secrets.token_hex(8)}"
        try:
            self._disk.write_file(draft, data)
            # A deletion, perhaps by another process, can take the empty folder away meanwhile.
            for _ in range(_WRITE_RETRIES):
                with contextlib.suppress(FileNotFoundError, FileExistsError):
                    return self._place(draft, self._file(path), replace)
            return self._place(draft, file, replace)
        finally:
            draft.unlink(missing_ok=True)

    def _place(self, draft: Path, file: Path, replace: bool) -> bool:
        self._disk.make_directory(file.parent)
        try:
            (os.replace if replace else os.link)(draft, file)
            is_placed = True
        except FileExistsError:
            is_placed = False
        self._disk.sync_directory(file.parent)
        return is_placed

    def _delete(self, path: str, shred: bool) -> None:
        file = self._file(path)
        # A crash during a write leaves a draft, which is one more copy of what must go.
        for copy in (*self._incoming.glob(f"{_draft_stem(path)}.*"), file):
            with contextlib.suppress(FileNotFoundError):
                if shred:
                    self._disk.zero_file(copy)
                copy.unlink()
                self._disk.sync_directory(copy.parent)
        # Each scope, image and pack has a folder, which would otherwise stay for ever.
        with contextlib.suppress(OSError):
            for folder in file.parents[: max(0, path.count("/") - 1)]:
                folder.rmdir()

    def _list(self, prefix: str, after: str) -> Paths:
        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        paths = (
            f"{folder}/{name}".removeprefix(f"{self._root}/")
            for folder, _, names in os.walk(self._file(prefix), onerror=fail)
            if folder != str(self._incoming)
            for name in names
        )
        return sorted(path for path in paths if path > after)


class CloudBucket(Bucket):
    def __init__(self, scheme: str, settings: BucketSettings) -> None:
        timeout = timedelta(seconds=settings.bucket_timeout_s)
        config = _cloud_config(scheme, settings)
        self.location = f"{settings.bucket} {settings.bucket_endpoint}".strip()
        client: dict[str, Any] = {
            "connect_timeout": timeout / 4,
            "read_timeout": timeout,
            # Silence is bounded above. This bounds a large object on a slow link.
            "timeout": timeout * 30,
        }
        if settings.bucket_endpoint.startswith("http://"):
            # A proxy could read and change what it carries.
            client |= {"allow_http": True, **_NO_PROXY}
        retry = {"max_retries": 2, "retry_timeout": timeout}
        from_url: Any = store.from_url
        try:
            self._store = from_url(
                settings.bucket, config=config, client_options=client, retry_config=retry
            )
        except (exceptions.BaseError, ValueError) as error:
            raise InvalidArgumentError(f"--bucket cannot be opened: {error}") from None

    async def get(self, path: str) -> bytes | None:
        with _reporting_failure():
            try:
                found = await obstore.get_async(self._store, path)
            except FileNotFoundError as error:
                # A missing bucket is a 404 too, and says nothing about the object.
                if "NoSuchBucket" in str(error) or "ContainerNotFound" in str(error):
                    raise
                return None
            return bytes(await found.bytes_async())

    async def put(self, path: str, data: bytes) -> None:
        with _reporting_failure():
            await obstore.put_async(self._store, path, data, use_multipart=False)

    async def create(self, path: str, data: bytes) -> bool:
        for pause_s in (0, *_CONFLICT_PAUSES_S):
            await asyncio.sleep(pause_s)
            with _reporting_failure(), contextlib.suppress(exceptions.AlreadyExistsError):
                await obstore.put_async(self._store, path, data, mode="create")
                return True
            # obstore says "exists" of S3's 409 too, which means that nothing was written: retry.
            if await self.get(path) is not None:
                return False
        raise UnavailableError("the bucket failed: other requests keep conflicting with a write")

    async def delete(self, path: str, *, shred: bool = False) -> None:
        with _reporting_failure():
            try:
                await obstore.delete_async(self._store, path)
            except FileNotFoundError:
                # GCS and Azure report a missing object. `get` tells it from a missing bucket.
                await self.get(path)

    async def list(self, prefix: str, *, after: str = "") -> Paths:
        with _reporting_failure():
            found = obstore.list(self._store, prefix or None, offset=after or None, chunk_size=1000)
            paths = [item["path"] async for chunk in found for item in chunk]
        # Directory buckets of S3 list in no order, and some stores ignore the offset.
        return sorted(path for path in paths if path > after)

    async def check(self) -> None:
        path = f"checks/{secrets.token_hex(8)}"
        with _reporting_failure():
            version = (await obstore.put_async(self._store, path, b"first"))["version"]
        overwrites = await self.create(path, b"second")
        await self.delete(path)
        if overwrites:
            raise FailedPreconditionError(
                "the object store ignores conditional writes (If-None-Match), without which two "
                "processes could both claim a shard; use a store that has them"
            )
        if version not in (None, "null") and await self._keeps(path, version):
            raise FailedPreconditionError(
                "the bucket keeps deleted objects as old versions, so an erased scope could be "
                "read again; turn versioning off and delete the old versions"
            )

    async def _keeps(self, path: str, version: str | None) -> bool:
        """GCS and R2 name a version in every bucket, so the name alone shows nothing."""
        try:
            await obstore.get_async(self._store, path, options={"version": version})
        except (OSError, exceptions.BaseError) as error:
            # On S3, reading an old version takes a permission of its own.
            return isinstance(error, exceptions.PermissionDeniedError)
        return True


# For each scheme: the provider's names for access key, secret key and endpoint.
_CONFIG_NAMES = {
    "s3": ("access_key_id", "secret_access_key", "endpoint"),
    "gs": (None, "service_account_key", "base_url"),
    "az": ("account_name", "account_key", "endpoint"),
}


def _cloud_config(scheme: str, settings: BucketSettings) -> dict[str, str]:
    if scheme not in _CONFIG_NAMES:
        raise InvalidArgumentError("--bucket must be a directory, or an s3://, gs:// or az:// URL")
    names = _CONFIG_NAMES[scheme]
    values = (settings.bucket_access_key, settings.bucket_secret_key, settings.bucket_endpoint)
    has_keys = settings.bucket_secret_key and (settings.bucket_access_key or names[0] is None)
    # Given no keys, obstore asks the cloud's metadata address, whatever the endpoint.
    if not has_keys and not settings.bucket_ambient_credentials:
        raise InvalidArgumentError(
            "the bucket needs MEMSHARD_BUCKET_ACCESS_KEY and MEMSHARD_BUCKET_SECRET_KEY, "
            "or --bucket-ambient-credentials"
        )
    config = {name: value for name, value in zip(names, values, strict=True) if name and value}
    if scheme == "s3" and settings.bucket_region:
        config["region"] = settings.bucket_region
    # obstore lets this variable outrank the endpoint that it is given, and takes no override.
    endpoint = settings.bucket_endpoint
    if scheme == "s3" and endpoint and os.environ.get("AWS_ENDPOINT_URL_S3", endpoint) != endpoint:
        raise InvalidArgumentError("AWS_ENDPOINT_URL_S3 differs from --bucket-endpoint: unset it")
    return config


def _draft_stem(path: str) -> str:
    return hashlib.blake2b(path.encode(), digest_size=12).hexdigest()


@contextlib.contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except (OSError, exceptions.BaseError) as error:
        raise UnavailableError(f"the bucket failed: {str(error).partition(chr(10))[0]}") from error
