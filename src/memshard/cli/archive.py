"""Archive and purge now what every shard would get to by itself, and report what moved."""

import argparse

from memshard.cli.admin import add_admin_flags, call_admin, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_admin_flags(parser)
    parser.set_defaults(timeout=3600)


def run(args: argparse.Namespace) -> int:
    report = call_admin(args, "Archive")
    if args.json:
        print_json(report)
    else:
        print(
            f"Archived {report.idle_scopes:,} idle scopes, {report.facts:,} facts and "
            f"{report.episodes:,} episodes. Purged {report.purged_scopes:,} scopes."
        )
    return 0
