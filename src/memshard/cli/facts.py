"""List the facts that hold now, or add, correct or end one.

examples:
  memshard facts --user ana --history
  memshard facts --user ana --add lives_in Porto --at 2026-04-01
  memshard facts --user ana --correct FACT_ID Braga
"""

import argparse

from memshard.cli.connect import add_daily_flags, open_scope
from memshard.cli.flags import add_filter_flags, filters
from memshard.cli.output import FACT_COLUMNS, print_item, print_list
from memshard.client.clients import Memory
from memshard.client.results import Fact
from memshard.protos.errors import InvalidArgumentError


def configure(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--history", action="store_true", help="list past facts too")
    action.add_argument("--as-of", metavar="TIME", help="list the facts that held then")
    action.add_argument("--add", nargs=2, metavar=("PREDICATE", "OBJECT"), help="state a fact")
    action.add_argument(
        "--correct", nargs=2, metavar=("ID", "OBJECT"), help="replace a fact that was never true"
    )
    action.add_argument("--end", metavar="ID", help="record that a fact stopped being true")
    parser.add_argument("--at", metavar="TIME", help="when it began or ended (default: now)")
    parser.add_argument("--subject", help="whom the facts are about")
    parser.add_argument("--predicate", help="only this predicate, such as likes")
    add_daily_flags(parser)
    add_filter_flags(parser)


def run(args: argparse.Namespace) -> int:
    with open_scope(args, agent=args.agent) as scope:
        if changed := _change(scope, args):
            print_item(changed, FACT_COLUMNS, as_json=args.json)
            return 0
        if args.at:
            raise InvalidArgumentError("--at goes with a change; to list past facts, use --as-of")
        facts = scope.facts(
            predicate=args.predicate,
            subject=args.subject,
            as_of=args.as_of,
            history=args.history,
            **filters(args),
        )
        print_list(facts, FACT_COLUMNS, as_json=args.json, empty="No facts.")
    return 0


def _change(scope: Memory, args: argparse.Namespace) -> Fact | None:
    if args.add:
        return scope.add_fact(*args.add, subject=args.subject, at=args.at, until=args.until)
    if args.correct:
        fact_id, right = args.correct
        return scope.correct_fact(
            fact_id, object=right, predicate=args.predicate, subject=args.subject, at=args.at
        )
    return None if args.end is None else scope.end_fact(args.end, at=args.at)
