"""Remove a user, group or organization for good. No backup can bring it back.

example:
  memshard erase --user ana --yes
"""

import argparse
import sys

from memshard.cli.connect import add_daily_flags, open_scope
from memshard.cli.output import note, print_removal
from memshard.protos.errors import FailedPreconditionError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    add_daily_flags(parser)


def run(args: argparse.Namespace) -> int:
    with open_scope(args) as scope:
        if not args.yes:
            if not sys.stdin.isatty():
                raise FailedPreconditionError("erasing cannot be undone: add --yes to go ahead")
            note(f"Erase {scope.kind} {scope.id!r} for good? Type yes to go ahead.")
            if sys.stdin.readline().strip().lower() != "yes":
                raise FailedPreconditionError("nothing was erased")
        print_removal("Erased", scope.erase(), as_json=args.json)
    return 0
