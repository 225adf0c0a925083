"""The master key opens the cluster's secret, and every other cluster-wide key derives from that.

So a new master key changes one small file, and no stored name or row.
"""

import base64
import binascii
import hashlib
import hmac
import os
import secrets
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from memshard.common.bucket import Bucket
from memshard.common.disk import Disk
from memshard.protos import scopes
from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError
from memshard.shard.storage import documents
from memshard.shard.storage.sealing import KEY_BYTES, Sealer
from memshard.shard.storage.settings import MasterKeySettings

CLUSTER_FILE = "cluster.json"
TENANT_HASH_BYTES = 8


class ClusterFile(documents.Document):
    cluster_id: str
    sealed_secrets: dict[str, bytes]
    """The one secret, sealed by each master key in use, by that key's fingerprint."""

    def secret(self, master_key: bytes) -> bytes:
        sealed = self.sealed_secrets.get(fingerprint(master_key))
        if sealed is None:
            raise FailedPreconditionError(
                f"wrong master key: its fingerprint is {fingerprint(master_key)}, and this "
                f"cluster takes {' or '.join(self.sealed_secrets)}"
            )
        return Sealer(master_key).open(self.cluster_id.encode(), sealed)

    def admit(self, master_key: bytes, secret: bytes) -> None:
        sealed = Sealer(master_key).seal(self.cluster_id.encode(), secret)
        self.sealed_secrets[fingerprint(master_key)] = sealed


class Keyring:
    def __init__(self, secret: bytes) -> None:
        def derive(purpose: str) -> bytes:
            return hmac.digest(secret, purpose.encode(), "sha256")

        self.data_keys = Sealer(derive("data keys"))
        self.receipts = Sealer(derive("receipts"))
        self._tenants = hashlib.blake2b(key=derive("tenants"), digest_size=TENANT_HASH_BYTES)
        self._requests = hashlib.blake2s(key=derive("request ids"), digest_size=16)
        # One block of a hash, so ECB is a keyed permutation here and repeats no pattern.
        points = Cipher(algorithms.AES(derive("ring points")), modes.ECB())
        self._hide_point = points.encryptor().update
        self._show_point = points.decryptor().update

    def name_of(self, key: bytes) -> bytes:
        tenant = self.tenant_prefix(scopes.parse_key(key).tenant)
        return tenant + self._hide_point(scopes.ring_point(key))

    def point_of(self, name: bytes) -> bytes:
        # A partial block would stay in the cipher and shift every later answer.
        if len(name) != TENANT_HASH_BYTES + 16:
            raise InvalidArgumentError("not the name of a scope")
        return self._show_point(name[TENANT_HASH_BYTES:])

    def tenant_prefix(self, tenant: str) -> bytes:
        hashed = self._tenants.copy()
        hashed.update(tenant.encode())
        return hashed.digest()

    def hash_request(self, request_id: bytes) -> bytes:
        hashed = self._requests.copy()
        hashed.update(request_id)
        return hashed.digest()


def ensure_master_key(path: Path) -> None:
    """Make a master key file, unless there is one."""
    if not path.exists():
        disk = Disk()
        disk.make_directory(path.parent)
        draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
        disk.write_file(draft, base64.b64encode(os.urandom(KEY_BYTES)) + b"\n")
        try:
            # Unlike a rename, a link cannot replace a key that another process just made.
            os.link(draft, path)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
        disk.sync_directory(path.parent)


def read_master_key(settings: MasterKeySettings) -> bytes:
    if settings.master_key:
        text = settings.master_key.encode()
    elif settings.master_key_file:
        try:
            text = settings.master_key_file.read_bytes()
        except OSError as error:
            raise FailedPreconditionError(f"the master key cannot be read: {error}") from None
    else:
        raise FailedPreconditionError("no master key: set MEMSHARD_MASTER_KEY or --master-key-file")
    try:
        key = base64.b64decode(text.strip(), validate=True)
    except binascii.Error:
        key = b""
    if len(key) != KEY_BYTES:
        raise InvalidArgumentError(
            "the master key must be 32 bytes in base64, as from `openssl rand -base64 32`"
        )
    return key


def fingerprint(master_key: bytes) -> str:
    return hmac.digest(master_key, b"fingerprint", "sha256")[:8].hex()


async def read_cluster(bucket: Bucket) -> ClusterFile:
    data = await bucket.get(CLUSTER_FILE)
    if data is None:
        raise FailedPreconditionError(
            f"the bucket has no {CLUSTER_FILE}, so it is not this cluster's: check --bucket"
        )
    return documents.decode(ClusterFile, data, f"the bucket's {CLUSTER_FILE}")


async def found_cluster(bucket: Bucket, master_key: bytes) -> None:
    """Of several shards that start on an empty bucket, the first one's secret stands."""
    if await bucket.get(CLUSTER_FILE) is None:
        cluster = ClusterFile(secrets.token_hex(16), {})
        cluster.admit(master_key, os.urandom(KEY_BYTES))
        await bucket.create(CLUSTER_FILE, cluster.encode())


async def add_master_key(bucket: Bucket, current: bytes, new: bytes) -> None:
    cluster = await read_cluster(bucket)
    cluster.admit(new, cluster.secret(current))
    await bucket.put(CLUSTER_FILE, cluster.encode())


async def retire_other_master_keys(bucket: Bucket, kept: bytes) -> list[str]:
    """Returns the fingerprints of the keys that no longer open the cluster."""
    cluster = await read_cluster(bucket)
    secret = cluster.secret(kept)
    retired = [other for other in cluster.sealed_secrets if other != fingerprint(kept)]
    cluster.sealed_secrets.clear()
    cluster.admit(kept, secret)
    await bucket.put(CLUSTER_FILE, cluster.encode())
    return retired
