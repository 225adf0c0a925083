"""List the tenant's users, groups and organizations, in no meaningful order."""

import argparse

from memshard.cli.connect import add_connection_flags, connect
from memshard.cli.output import Columns, print_list

_COLUMNS: Columns[dict[str, str]] = {"kind": lambda row: row["kind"], "id": lambda row: row["id"]}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_connection_flags(parser, timeout=5)


def run(args: argparse.Namespace) -> int:
    with connect(args) as client:
        rows = ({"kind": scope.kind, "id": scope.id} for scope in client.scopes(page_size=1000))
        print_list(rows, _COLUMNS, as_json=args.json, empty="Nothing is stored yet.")
    return 0
