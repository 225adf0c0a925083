"""The flags that say which server and which scope a command is about."""

import argparse
import contextlib
from collections.abc import Iterator

import grpc

from memshard.client.clients import Client, Memory
from memshard.client.connections import DEFAULT_ADDRESS, Endpoint, Tls
from memshard.protos.errors import InvalidArgumentError, UnauthenticatedError, UnavailableError
from memshard.protos.scopes import KINDS

_PROBE_S = 2


def add_connection_flags(parser: argparse.ArgumentParser, *, timeout: float = 15) -> None:
    group = parser.add_argument_group("server", "The API key, if needed, is $MEMSHARD_API_KEY.")
    group.add_argument(
        "--address",
        metavar="HOST:PORT",
        help=f"the router (default: $MEMSHARD_ADDRESS, else {DEFAULT_ADDRESS})",
    )
    group.add_argument("--tls", action="store_true", help="use TLS with the system's roots")
    group.add_argument(
        "--tls-ca", metavar="FILE", help="use TLS with this CA (default: $MEMSHARD_TLS_CA)"
    )
    group.add_argument(
        "--timeout",
        type=float,
        default=timeout,
        metavar="SECONDS",
        help="how long to keep trying each call (default: %(default)s)",
    )


def add_scope_flags(
    parser: argparse.ArgumentParser, *, required: bool = True, title: str = "whose memory"
) -> argparse._MutuallyExclusiveGroup:
    group = parser.add_argument_group(title).add_mutually_exclusive_group(required=required)
    for kind in KINDS:
        flags = ["-u", "--user"] if kind == "user" else [f"--{kind}"]
        group.add_argument(*flags, metavar="ID", help=f"the {kind}'s id")
    return group


def add_daily_flags(parser: argparse.ArgumentParser, *, scope_required: bool = True) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_scope_flags(parser, required=scope_required)
    add_connection_flags(parser, timeout=5)


@contextlib.contextmanager
def connect(args: argparse.Namespace, *, agent: str | None = None) -> Iterator[Client]:
    with (
        naming_the_fix(endpoint(args)),
        Client(args.address, tls=_tls(args), timeout=args.timeout, agent=agent) as client,
    ):
        yield client


@contextlib.contextmanager
def naming_the_fix(server: Endpoint) -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        # A router that answers has already said which shard or bucket it lacks.
        if _answers(server):
            raise
        raise UnavailableError(
            f"{server.address} is not serving. Start `memshard serve`, or check --address "
            f"and --tls. ({error})"
        ) from None
    except UnauthenticatedError as error:
        raise UnauthenticatedError(f"{error}. Set MEMSHARD_API_KEY to a valid key.") from None


@contextlib.contextmanager
def open_scope(args: argparse.Namespace, *, agent: str | None = None) -> Iterator[Memory]:
    with connect(args, agent=agent) as client:
        yield required_scope(client, args)


def endpoint(args: argparse.Namespace) -> Endpoint:
    return Endpoint(args.address, None, _tls(args))


def chosen_scope(client: Client, args: argparse.Namespace) -> Memory | None:
    for kind in KINDS:
        if (scope_id := getattr(args, kind)) is not None:
            return client.scope(kind, scope_id)
    return None


def required_scope(client: Client, args: argparse.Namespace) -> Memory:
    if (scope := chosen_scope(client, args)) is None:
        raise InvalidArgumentError("say whose memory with --user, --group or --org")
    return scope


def _answers(server: Endpoint) -> bool:
    with server.dial(grpc) as channel:
        try:
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"", _PROBE_S)
        except grpc.RpcError:
            return False
    return True


def _tls(args: argparse.Namespace) -> Tls | None:
    return args.tls_ca or args.tls or None
