"""Archive and purge now what every shard would get to by itself, and report what moved."""

import argparse

from memshard.cli.admin import add_admin_flags, as_dict, call_admin
from memshard.cli.output import counted, print_json

_LONGEST_WAIT_S = 3600


def configure(parser: argparse.ArgumentParser) -> None:
    add_admin_flags(parser)


def run(args: argparse.Namespace) -> int:
    report = call_admin(args, "Archive", wait_s=_LONGEST_WAIT_S)
    if args.json:
        print_json(as_dict(report))
    else:
        print(
            f"Archived {counted(report.idle_scopes, 'idle scope')}, "
            f"{counted(report.facts, 'fact')} and {counted(report.episodes, 'episode')}. "
            f"Purged {counted(report.purged_scopes, 'scope')}."
        )
    return 0
