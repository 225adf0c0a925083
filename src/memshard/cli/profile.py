"""Show a profile, after making any changes that are given.

examples:
  memshard profile --user ana
  memshard profile --user ana --time-zone Europe/Lisbon --preferences '{"tone": "brief"}'
"""

import argparse

from memshard.cli.connect import add_daily_flags, open_scope
from memshard.cli.flags import json_object
from memshard.cli.output import Columns, print_item, print_list
from memshard.client.results import Profile

_PARTS = ("name", "time_zone", "summary", "preferences", "attributes")
_COLUMNS: Columns[Profile] = {
    "version": lambda profile: profile.version,
    "updated": lambda profile: profile.updated_at,
    "name": lambda profile: profile.name,
    "time zone": lambda profile: profile.time_zone,
    "summary": lambda profile: profile.summary,
    "preferences": lambda profile: profile.preferences,
    "attributes": lambda profile: profile.attributes,
    "narrative": lambda profile: profile.narrative,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--versions", action="store_true", help="list all versions, newest first")
    parser.add_argument("--compile", action="store_true", help="write the narrative again now")
    changes = parser.add_argument_group("changes")
    changes.add_argument("--name", help="the display name")
    changes.add_argument("--time-zone", metavar="ZONE", help="such as Europe/Lisbon")
    changes.add_argument("--summary", metavar="TEXT", help="your own description")
    for part in ("--preferences", "--attributes"):
        changes.add_argument(
            part, type=json_object, metavar="JSON", help="merged in; null removes a key"
        )
    add_daily_flags(parser)


def run(args: argparse.Namespace) -> int:
    changes = {part: getattr(args, part) for part in _PARTS if getattr(args, part) is not None}
    with open_scope(args) as scope:
        if changes:
            scope.update_profile(**changes)
        if args.compile:
            scope.compile_profile()
        if args.versions:
            print_list(scope.profile_versions(), _COLUMNS, as_json=args.json, empty="No profile.")
        else:
            print_item(scope.profile(), _COLUMNS, as_json=args.json)
    return 0
