"""The `memshard` command. Only the chosen command's module is imported, so each starts quickly.

A module has `configure(parser)` and `run(args) -> int`; its docstring opens its `--help`.
"""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

# Command: (module in this package, one line of help).
COMMANDS = {
    "demo": ("demo", "show the main job on a temporary server, then exit"),
    "serve": ("serve", "run a router and its shards on this machine"),
    "remember": ("remember", "store a message"),
    "recall": ("recall", "show what an agent would be told"),
    "messages": ("messages", "list messages"),
    "facts": ("facts", "list, add, correct or end facts"),
    "profile": ("profile", "show or change a profile"),
    "review": ("review", "list and decide on facts that wait for review"),
    "forget": ("forget", "remove a message, fact or episode"),
    "erase": ("erase", "remove a user, group or organization for good"),
    "scopes": ("scopes", "list users, groups and organizations"),
    "import": ("import_", "load an export, a mem0 export or chat logs"),
    "export": ("export", "write a scope or the tenant as JSON Lines"),
    "mcp": ("mcp", "give an MCP client, such as a desktop assistant, lasting memory"),
    "router": ("router", "run one router of a cluster"),
    "shard": ("shard", "run one shard of a cluster"),
    "cluster": ("cluster", "set up, inspect and resize a cluster"),
    "keys": ("keys", "manage API keys"),
    "archive": ("archive", "move cold memory to the bucket now"),
    "wal": ("wal", "inspect, verify or replay a shard's log"),
    "master-key": ("master_key", "make or rotate the master key"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = _overview().parse_args(words[:1] or ["--help"]).command

    # Imported late: `--help` should not wait for gRPC to load.
    from memshard.protos.errors import MemshardError

    module = importlib.import_module(f"memshard.cli.{COMMANDS[name][0]}")
    parser = argparse.ArgumentParser(
        prog=f"memshard {name}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    module.configure(parser)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Stored text can be in any script, and a pipe's default encoding may hold only a few.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        status: int = module.run(parser.parse_args(words[1:]))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (MemshardError, OSError) as error:
        print(f"memshard {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="memshard",
        usage="memshard COMMAND [options]",
        description=f"Long-term memory for LLM agents.\n\ncommands:\n{listing}",
        epilog="Run `memshard COMMAND --help` for a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version")
    return parser


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"memshard {version('memshard')}")
        parser.exit()


if __name__ == "__main__":
    sys.exit(main())
