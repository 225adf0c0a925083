"""A scope's image: its records as they are stored, in chunks in the bucket, the manifest last.

Rows stay sealed by the scope's own key, so destroying that key also ends every image.
"""

import secrets
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING

import msgspec

from memshard.common.bucket import Bucket
from memshard.protos.errors import DataLossError
from memshard.protos.limits import MIB
from memshard.shard.storage import documents, tables
from memshard.shard.storage.history import digest_of, fetch
from memshard.shard.storage.store import Row

if TYPE_CHECKING:
    from memshard.shard.storage.scopes import Scopes

_CHUNK_BYTES = MIB


class Image(documents.Document):
    name: bytes
    head: tables.Head | None
    chunks: list[str]
    """The hash of each."""


async def write_image(
    scopes: "Scopes", name: bytes, head: tables.Head | None, more_prefixes: Iterable[bytes] = ()
) -> str:
    """Copy the scope's rows, and the records under `more_prefixes`. Returns the image's folder."""
    generation = head.generation if head else tables.NO_GENERATION
    folder = f"{tables.generation_folder(name, generation)}/image-{secrets.token_hex(8)}"
    image = Image(name, head, [])

    async def put_chunk(rows: list[Row]) -> None:
        data = msgspec.msgpack.encode(rows)
        await scopes.bucket.put(f"{folder}/{len(image.chunks)}", data)
        image.chunks.append(digest_of(data))

    # An idle scope's rows are in another image; any that are here are from an unfinished load.
    is_local = head is not None and head.idle_image is None
    prefixes = [tables.ROWS + name + generation] if is_local else []
    rows: list[Row] = []
    size = 0
    for prefix in (*prefixes, *more_prefixes):
        for page in scopes.store.pages(prefix):
            rows += page
            size += sum(len(key) + len(value) for key, value in page)
            if size >= _CHUNK_BYTES:
                await put_chunk(rows)
                rows, size = [], 0
    if rows:
        await put_chunk(rows)
    manifest = image.encode()
    await scopes.bucket.put(f"{folder}/manifest", manifest + b"\n" + digest_of(manifest).encode())
    return folder


async def read_manifest(bucket: Bucket, name: bytes, folder: str) -> Image:
    manifest, _, digest = (await fetch(bucket, f"{folder}/manifest")).partition(b"\n")
    image = documents.decode(Image, manifest, folder)
    # With a chunk missing from the list, the scope would come back short, without an error.
    if digest != digest_of(manifest).encode():
        raise DataLossError(f"{folder}/manifest in the bucket is damaged")
    if image.name != name:
        raise DataLossError(f"{folder} is the image of another scope")
    return image


async def read_rows(bucket: Bucket, folder: str, image: Image) -> AsyncIterator[list[Row]]:
    for number, digest in enumerate(image.chunks):
        data = await fetch(bucket, f"{folder}/{number}")
        if digest_of(data) != digest:
            raise DataLossError(f"{folder}/{number} in the bucket is damaged")
        yield msgspec.msgpack.decode(data, type=list[Row])


async def load_rows(scopes: "Scopes", folder: str, image: Image) -> None:
    """Log the image's records. They count once the caller has logged a head that points to them."""
    async for rows in read_rows(scopes.bucket, folder, image):
        scopes.writer.check_room()
        await scopes.writer.add(dict(rows), name=image.name)
