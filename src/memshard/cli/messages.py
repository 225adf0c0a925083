"""List messages, oldest first. The table shortens long text; --json holds all of it.

examples:
  memshard messages --user ana --last 20
  memshard messages --group team --author ana --since 2026-01-01
"""

import argparse
import itertools
from collections.abc import Iterable

from memshard.cli.connect import add_daily_flags, open_scope
from memshard.cli.flags import add_filter_flags, filters
from memshard.cli.output import MESSAGE_COLUMNS, print_list
from memshard.client.results import Message
from memshard.protos.errors import InvalidArgumentError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--last", type=int, metavar="N", help="only the N latest")
    add_daily_flags(parser)
    add_filter_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.last is not None and args.last < 1:
        raise InvalidArgumentError("--last must be 1 or more")
    with open_scope(args) as scope:
        messages: Iterable[Message] = scope.messages(newest_first=bool(args.last), **filters(args))
        if args.last:
            messages = reversed(list(itertools.islice(messages, args.last)))
        print_list(messages, MESSAGE_COLUMNS, as_json=args.json, empty="No messages.")
    return 0
