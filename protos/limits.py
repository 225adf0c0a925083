"""Every limit that a caller can meet. docs/limits.md explains them."""

from memshard.protos.errors import InvalidArgumentError

KIB = 1024
MIB = 1024 * KIB

# Just under gRPC's default, so that a client with no options can read any reply.
REPLY_BYTES = 4 * MIB - 64 * KIB
REQUEST_BYTES = 4 * MIB

ID_BYTES = 512
CONTENT_BYTES = 1 * MIB
# Content parts may hold an inline image.
MESSAGE_BYTES = 3 * MIB
MESSAGES_PER_CALL = 1000
METADATA_BYTES = 64 * KIB
JSON_DEPTH = 32
FILTER_CONDITIONS = 256
FACT_TEXT_BYTES = 2 * KIB
SUMMARY_BYTES = 8 * KIB
PROFILE_BYTES = 64 * KIB
PROFILE_VERSIONS = 1000
TEXT_TOKENS = 200_000
DEFAULT_TEXT_TOKENS = 1500
THEMES_PER_EPISODE = 16
QUERY_BYTES = 256 * KIB
RECALL_ITEMS = 1000
SHARED_SCOPES = 16
PAGE_ITEMS = 1000
DEFAULT_PAGE_ITEMS = 100
GRAPH_HOPS = 4
KEY_LABEL_BYTES = 256
SCOPES_PER_KEY = 10_000
# Every router holds every key, also the revoked ones.
KEYS_PER_TENANT = 10_000
ALLOWED_SCOPES_PER_TENANT = 200_000


def page_items(asked: int) -> int:
    return min(asked or DEFAULT_PAGE_ITEMS, PAGE_ITEMS)


def check_size(field: str, text: str, most_bytes: int) -> None:
    # A character is at most four bytes, so most texts need no encoding.
    if len(text) * 4 > most_bytes and (size := len(text.encode())) > most_bytes:
        raise InvalidArgumentError(f"{field} is {size:,} bytes; the limit is {most_bytes:,}")


def check_count(field: str, count: int, most: int) -> None:
    if count > most:
        raise InvalidArgumentError(f"{field} is {count:,}; the limit is {most:,}")
