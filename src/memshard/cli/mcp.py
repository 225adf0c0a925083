"""Give an MCP client lasting memory of one user, over standard input and output.

Without --address it keeps the memory on this machine, and runs the server itself.

examples:
  claude mcp add memshard -- memshard mcp --user ana
  memshard mcp --user ana --address memory.example.com:7470 --tls
  memshard mcp --console
"""

import argparse
import asyncio
import contextlib
import importlib.util
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from memshard.cli.connect import add_connection_flags
from memshard.cli.mcp_server import Access, SharedServer
from memshard.cli.output import note
from memshard.cli.servers import run_server
from memshard.client.clients import AsyncClient, AsyncMemory
from memshard.protos.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    MemshardError,
    UnavailableError,
)
from memshard.protos.scopes import DEFAULT_TENANT, scope_key

T = TypeVar("T")

_DEFAULT_DATA = Path("~/.memshard")
_DEFAULT_USER = "me"
_CHECK_EVERY_S = 0.25


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-u", "--user", metavar="ID", help=f"whose memory (default: {_DEFAULT_USER}, if local)"
    )
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help=f"where to keep it (default: {_DEFAULT_DATA})"
    )
    parser.add_argument(
        "--agent", default="mcp", metavar="ID", help="recorded on what it stores (default: mcp)"
    )
    parser.add_argument("--read-only", action="store_true", help="offer only recall and profile")
    parser.add_argument(
        "--console",
        action="store_true",
        help="print a link to the local memory's console, and wait",
    )
    add_connection_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.address and (args.data or args.console):
        raise InvalidArgumentError("--data and --console are for local memory: leave out --address")
    local = args.data or args.console or not (args.address or os.environ.get("MEMSHARD_ADDRESS"))
    if args.user is None:
        if not local:
            raise InvalidArgumentError("a shared server has many users: say which with --user")
        args.user = _DEFAULT_USER
    scope_key(DEFAULT_TENANT, "user", args.user)
    server = SharedServer(args.data or _DEFAULT_DATA) if local else None
    try:
        if server and args.console:
            _show_console(server.join())
        else:
            # The SDK's read of standard input cannot be cancelled, and nothing here needs saving.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            run_server(_speak_mcp(args, server))
    finally:
        if server:
            server.leave()
    return 0


def _show_console(access: Access) -> None:
    print(f"{access.console}/#key={access.key}", flush=True)
    note("Open this link in a browser. Press Ctrl-C when you are done.")
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()


async def _speak_mcp(args: argparse.Namespace, server: SharedServer | None) -> None:
    if importlib.util.find_spec("mcp") is None:
        raise FailedPreconditionError(
            "this needs the MCP SDK: install memshard with its [mcp] extra"
        )
    from memshard.client.integrations.mcp import serve_stdio

    async with _Connection(args, server).opened() as connection:
        await serve_stdio(connection.use, read_only=args.read_only)


class _Connection:
    """The user's memory: at the given address, or wherever the local server is now."""

    def __init__(self, args: argparse.Namespace, server: SharedServer | None) -> None:
        self._args = args
        self._server = server
        self._access: Access | None = None
        self._joining = asyncio.Lock()
        tls = False if server else args.tls_ca or args.tls or None
        # It dials nothing until it is used, and checks the flags now.
        self._client = AsyncClient(args.address, tls=tls, timeout=args.timeout, agent=args.agent)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator["_Connection"]:
        # In the background, since clients give a tool only a few seconds to say hello.
        early = asyncio.create_task(self._join_early())
        try:
            yield self
        finally:
            early.cancel()
            await self._client.close()

    async def use(self, action: Callable[[AsyncMemory], Awaitable[T]]) -> T:
        if (server := self._server) is not None:
            access = await self._follow(server)
            call = asyncio.ensure_future(action(self._client.user(self._args.user)))
            try:
                # The SDK alone would redial a dead server's port until its timeout.
                while True:
                    await asyncio.wait([call], timeout=_CHECK_EVERY_S)
                    if call.done() and call.exception() is None:
                        return call.result()
                    if not server.is_current(access):
                        break
                    if call.done():
                        return call.result()
            finally:
                call.cancel()
            await self._follow(server)
        return await action(self._client.user(self._args.user))

    async def _follow(self, server: SharedServer) -> Access:
        async with self._joining:
            if self._access is None or not server.is_current(self._access):
                try:
                    access = await asyncio.to_thread(server.join)
                except OSError as error:
                    raise UnavailableError(f"the data directory cannot be used: {error}") from None
                args, old = self._args, self._client
                self._access = access
                self._client = AsyncClient(
                    access.address,
                    api_key=access.key,
                    tls=False,
                    timeout=args.timeout,
                    agent=args.agent,
                )
                await old.close()
            return self._access

    async def _join_early(self) -> None:
        try:
            if self._server is not None:
                await self._follow(self._server)
        except MemshardError as error:
            note(f"memshard mcp: {error}")
