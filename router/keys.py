"""API keys. The bucket holds a hash of each, and neither a secret nor a user's id.

`api-keys/<id>` never changes, and `api-keys/<id>.revoked` ends it. Nothing is deleted, so a server
that has had a key never again serves callers without one.
"""

import hashlib
import hmac
import logging
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from memshard.common.background import Poller, for_each
from memshard.common.bucket import Bucket
from memshard.protos.errors import PermissionDeniedError, UnauthenticatedError, UnavailableError
from memshard.protos.scopes import DEFAULT_TENANT
from memshard.router.settings import RouterSettings

ROLES = ("read", "write", "admin")

_FOLDER = "api-keys"
_REVOKED = ".revoked"
_FORMAT = 1
_SECRET = re.compile(r"msk_([0-9a-f]{16})_[0-9a-f]{48}")

log = logging.getLogger(__name__)


class StoredKey(msgspec.Struct, frozen=True):
    id: str
    digest: bytes
    tenant: str
    role: str
    label: str
    allowed: frozenset[bytes]
    created_at: str
    format: int = _FORMAT


@dataclass(frozen=True, slots=True)
class Grant:
    """What one caller may do."""

    tenant: str
    rank: int
    """The place of its role in ROLES."""
    allowed: frozenset[bytes] = frozenset()
    secret: bytes = b""

    def allows(self, key: bytes) -> bool:
        return not self.allowed or _scope_digest(self.secret, key) in self.allowed

    def check(self, key: bytes) -> None:
        if not self.allows(key):
            raise PermissionDeniedError("this API key is not allowed that scope")


OPERATOR = Grant(DEFAULT_TENANT, ROLES.index("admin"))


def api_key_of(authorization: str) -> str:
    """The key in an `authorization` header, or "" for no header."""
    scheme, _, key = authorization.partition(" ")
    if authorization and (scheme.lower() != "bearer" or not key.strip()):
        raise UnauthenticatedError("the authorization header must read `Bearer KEY`")
    return key.strip()


class Keys:
    def __init__(self, bucket: Bucket, settings: RouterSettings) -> None:
        self._bucket = bucket
        self._admin_key = settings.admin_key
        self._has_had_keys = False
        self.stored: dict[str, StoredKey] = {}
        self.revoked: set[str] = set()
        self.grants: dict[str, Grant] = {}
        """By secret, for those already checked. Any change to the keys empties it."""
        self.poller = Poller("the API keys", self.load, settings.key_refresh_s)

    @property
    def required(self) -> bool:
        return bool(self._admin_key) or self._has_had_keys

    async def load(self) -> None:
        names = [path.rpartition("/")[2] for path in await self._bucket.list(_FOLDER)]
        revoked = {name.removesuffix(_REVOKED) for name in names if name.endswith(_REVOKED)}
        if revoked - self.revoked or (names and not self._has_had_keys):
            self._note_change(revoked)
        new = (name for name in names if "." not in name and name not in self.stored)
        await for_each(self._read, new)

    def may_be_new(self, secret: str) -> bool:
        """Whether another router may just have made this key."""
        match = _SECRET.fullmatch(secret)
        return match is not None and match[1] not in self.stored

    def authenticate(self, secret: str) -> Grant:
        grant = self.grants[secret] = self._find(secret)
        return grant

    async def create(
        self, tenant: str, role: str, label: str, scope_keys: Sequence[bytes]
    ) -> tuple[StoredKey, str]:
        key_id = secrets.token_hex(8)
        secret = f"msk_{key_id}_{secrets.token_hex(24)}"
        allowed = frozenset(_scope_digest(secret.encode(), key) for key in scope_keys)
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        key = StoredKey(key_id, _digest(secret), tenant, role, label, allowed, now)
        await self._bucket.put(f"{_FOLDER}/{key_id}", msgspec.json.encode(key))
        self.stored[key_id] = key
        self._note_change(set())
        log.info("created API key %s with the role %s", key_id, role)
        return key, secret

    async def revoke(self, key: StoredKey) -> None:
        await self._bucket.put(f"{_FOLDER}/{key.id}{_REVOKED}", b"")
        self._note_change({key.id})
        log.info("revoked API key %s", key.id)

    def _note_change(self, revoked: set[str]) -> None:
        self._has_had_keys = True
        self.revoked |= revoked
        self.grants.clear()

    def _find(self, secret: str) -> Grant:
        if not secret:
            if self.required:
                raise UnauthenticatedError(
                    "this server needs an API key: set MEMSHARD_API_KEY, "
                    "or send `authorization: Bearer KEY`"
                )
            return OPERATOR
        digest = _digest(secret)
        if self._admin_key and hmac.compare_digest(digest, _digest(self._admin_key)):
            return OPERATOR
        key = self.stored.get(match[1]) if (match := _SECRET.fullmatch(secret)) else None
        if key is None or not hmac.compare_digest(digest, key.digest):
            hint = "" if self.required else "; this server has no keys, so send none"
            raise UnauthenticatedError(f"the API key is unknown{hint}")
        if key.id in self.revoked:
            raise UnauthenticatedError("the API key was revoked")
        return Grant(key.tenant, ROLES.index(key.role), key.allowed, secret.encode())

    async def _read(self, key_id: str) -> None:
        if (data := await self._bucket.get(f"{_FOLDER}/{key_id}")) is None:
            raise UnavailableError(f"the bucket lists API key {key_id} but does not return it")
        try:
            key = msgspec.json.decode(data, type=StoredKey)
        except msgspec.DecodeError:
            key = None
        # A later format may hold a restriction that this version would not apply.
        if key is None or key.format != _FORMAT or key.role not in ROLES:
            log.warning("API key %s is damaged or from a later version, and is refused", key_id)
        else:
            self.stored[key_id] = key


def _digest(secret: str) -> bytes:
    # Secrets are random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _scope_digest(secret: bytes, key: bytes) -> bytes:
    return hmac.digest(secret, key, "sha256")[:16]
