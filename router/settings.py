"""The router's own settings, which `memshard serve` shares."""

from dataclasses import dataclass
from pathlib import Path

from memshard.common.peers import check_secret
from memshard.common.settings import setting
from memshard.protos.errors import InvalidArgumentError


@dataclass(frozen=True)
class RouterSettings:
    host: str = setting("127.0.0.1", "The address to listen on. Beyond loopback it needs keys.")
    port: int = setting(7470, "The gRPC port. 0 picks a free one.")
    http: bool = setting(True, "Serve the HTTP API and the console, with the same keys and TLS.")
    http_port: int | None = setting(
        None, "Their port. 0 picks a free one (default: the next after --port, if it is free)."
    )
    tls_cert: Path | None = setting(None, "The certificate chain, in PEM. Turns TLS on.")
    tls_key: Path | None = setting(None, "The certificate's private key, in PEM.")
    allow_plaintext: bool = setting(
        False, "Listen beyond loopback without TLS, behind a proxy or mesh that provides it."
    )
    admin_key: str = setting(
        "", "An API key for the operator, to make the others with. Turns keys on.", secret=True
    )
    key_refresh_s: float = setting(5.0, "How soon a key revoked at another router ends here.")
    tenant_calls_per_s: float = setting(
        0.0, "The most calls a second from one tenant to this router. 0 sets no limit."
    )
    shared_recall_timeout_s: float = setting(
        1.0, "How long a recall waits for a group or org before it answers without it."
    )

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65535:
            raise InvalidArgumentError("--port must be from 0 to 65535")
        if not 0 <= (self.http_port or 0) <= 65535:
            raise InvalidArgumentError("--http-port must be from 0 to 65535")
        if self.tenant_calls_per_s < 0:
            raise InvalidArgumentError("--tenant-calls-per-s must not be negative")
        if self.key_refresh_s <= 0 or self.shared_recall_timeout_s <= 0:
            raise InvalidArgumentError(
                "--key-refresh-s and --shared-recall-timeout-s must be above 0"
            )
        if self.admin_key:
            check_secret("MEMSHARD_ADMIN_KEY", self.admin_key)
