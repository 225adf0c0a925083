"""Load a file. Running it again adds nothing, so that is also how to resume.

A bad row is reported by its place, the rest is loaded, and the exit status is 1.

examples:
  memshard import tenant.jsonl
  memshard import --format mem0 memories.json
  memshard import --format chat --user ana chat.jsonl
"""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import TextIO

from tqdm import tqdm

from memshard.cli.connect import add_connection_flags, add_scope_flags, chosen_scope, connect
from memshard.cli.output import counted, print_json, printable
from memshard.client.clients import Memory
from memshard.client.integrations import exports, foreign
from memshard.client.integrations.files import Entry, Problem, Values, json_values
from memshard.client.integrations.loading import Loader
from memshard.client.integrations.ordering import oldest_first
from memshard.protos.errors import InvalidArgumentError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="JSON or JSON Lines, or - for standard input")
    parser.add_argument(
        "--format",
        choices=("memshard", "mem0", "chat"),
        default="memshard",
        help="memshard (default): from `memshard export`; mem0: from its get_all(); "
        "chat: OpenAI-style messages",
    )
    parser.add_argument("--encoding", default="utf-8-sig", help="of the file (default: UTF-8)")
    parser.add_argument("--json", action="store_true", help="print the counts as JSON")
    group = parser.add_argument_group("mem0 and chat")
    group.add_argument("--conversation", metavar="ID", help="for rows that name none")
    group.add_argument(
        "--date-order", choices=("dmy", "mdy"), help="how to read a date such as 01/02/2026"
    )
    group.add_argument(
        "--learn",
        choices=("background", "wait", "off"),
        default="background",
        help="when to learn facts from the messages (default: background)",
    )
    add_scope_flags(parser, required=False, title="whose memory, for rows that name no user")
    add_connection_flags(parser)


def run(args: argparse.Namespace) -> int:
    with _opened(args) as file, connect(args) as client:
        values = json_values(file, one_a_line=args.file.lower().endswith((".jsonl", ".ndjson")))
        entries = _entries(args, values, chosen_scope(client, args))
        loader = Loader(client, args.learn, _report)
        with tqdm(entries, unit=" rows", disable=None, leave=False) as bar:
            counts = loader.load(bar)
    if args.json:
        print_json(vars(counts))
    else:
        rest = {
            "already there": counts.known,
            "forgotten earlier": counts.forgotten,
            "expired": counts.expired,
            "failed": counts.failed,
        }
        print(
            f"Imported {counted(counts.stored, 'item')} into {counted(counts.scopes, 'scope')}"
            + "".join(f"; {count:,} {label}" for label, count in rest.items() if count)
            + "."
        )
    return 1 if counts.failed else 0


def _entries(args: argparse.Namespace, values: Values, scope: Memory | None) -> Iterator[Entry]:
    if args.format == "memshard":
        if scope is not None:
            raise InvalidArgumentError(
                f"an export names its own scopes: leave out --{scope.kind}, or give --format"
            )
        return exports.read(values)
    defaults = foreign.Defaults(
        (scope.kind, scope.id) if scope else None, args.conversation, args.date_order
    )
    read = foreign.read_mem0 if args.format == "mem0" else foreign.read_chat
    return oldest_first(read(values, defaults))


@contextlib.contextmanager
def _opened(args: argparse.Namespace) -> Iterator[TextIO]:
    try:
        "".encode(args.encoding)
    except LookupError:
        raise InvalidArgumentError(f"--encoding {args.encoding} is not known") from None
    source = sys.stdin.fileno() if args.file == "-" else args.file
    with open(source, encoding=args.encoding) as file:
        try:
            yield file
        except UnicodeError:
            raise InvalidArgumentError(
                f"{args.file} is not {args.encoding.removesuffix('-sig')} text: "
                "name its encoding, as in --encoding utf-16 or --encoding cp1252"
            ) from None


def _report(problem: Problem) -> None:
    tqdm.write(printable(f"{problem.place}: {problem.cause}"), file=sys.stderr)
