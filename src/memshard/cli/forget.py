"""Remove a message, fact or episode, and all that was derived from it.

example:
  memshard forget --user ana ITEM_ID
"""

import argparse

from memshard.cli.connect import add_daily_flags, open_scope
from memshard.cli.output import print_removal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="as shown by `messages`, `facts` or `recall --explain`")
    add_daily_flags(parser)


def run(args: argparse.Namespace) -> int:
    with open_scope(args) as scope:
        print_removal("Forgot", scope.forget(args.id), as_json=args.json)
    return 0
