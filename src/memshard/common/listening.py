"""Opening a gRPC port, and closing it without dropping a call."""

import asyncio
import ipaddress
import ssl
from pathlib import Path

import grpc

from memshard.protos.errors import FailedPreconditionError, InvalidArgumentError
from memshard.protos.stream import StreamServer

DRAIN_S = 20.0


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_local(address: str) -> bool:
    """Whether `host:port` or `unix:path` stays on this machine."""
    host = address.rpartition(":")[0].strip("[]")
    if address.startswith("unix:") or host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def tls_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise InvalidArgumentError("TLS needs both a certificate and its key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InvalidArgumentError(f"cannot use {certificate} with {key}: {error}") from None
    return context


def listen(
    server: grpc.aio.Server, address: str, certificate: Path | None, key: Path | None
) -> int:
    """Bind, and return the port."""
    # gRPC reports a bad certificate as a port that it cannot bind, so it is checked first.
    tls_context(certificate, key)
    try:
        if certificate is None or key is None:
            return server.add_insecure_port(address)
        pair = (key.read_bytes(), certificate.read_bytes())
        return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    except RuntimeError:
        raise FailedPreconditionError(
            f"cannot listen on {address}: the port is in use, or the address is not this machine's"
        ) from None


async def drain(server: grpc.aio.Server, streams: StreamServer) -> None:
    stopping = asyncio.ensure_future(server.stop(DRAIN_S))
    # Refuse new streams first, so that clients do not open their next one here.
    await asyncio.sleep(0)
    streams.drain()
    await stopping
