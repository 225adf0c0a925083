"""AES-256-GCM with random nonces. A sealed value opens only at the place it was sealed for."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from memshard.protos.errors import DataLossError

KEY_BYTES = 32
_NONCE_BYTES = 12
_NONCES_PER_DRAW = 512

# Drawn in bulk: each call of os.urandom hands the interpreter to another thread.
_nonces: list[bytes] = []


class Sealer:
    __slots__ = ("_cipher",)

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def seal(self, place: bytes, value: bytes) -> bytes:
        try:
            nonce = _nonces.pop()
        except IndexError:
            nonce = _draw_nonces()
        return nonce + self._cipher.encrypt(nonce, value, place)

    def open(self, place: bytes, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place)
        except (InvalidTag, ValueError):
            raise DataLossError("stored data does not open with its key: it is damaged") from None


def _draw_nonces() -> bytes:
    drawn = os.urandom(_NONCE_BYTES * _NONCES_PER_DRAW)
    starts = range(_NONCE_BYTES, len(drawn), _NONCE_BYTES)
    _nonces.extend([drawn[start : start + _NONCE_BYTES] for start in starts])
    return drawn[:_NONCE_BYTES]
