"""List the facts that wait for review, of one scope or of all, or decide on one.

examples:
  memshard review
  memshard review --user ana --approve FACT_ID
  memshard review --user ana --approve FACT_ID --object "green tea"
"""

import argparse

from memshard.cli.connect import add_daily_flags, chosen_scope, connect, required_scope
from memshard.cli.output import FACT_COLUMNS, Columns, print_item, print_list
from memshard.client.clients import Memory
from memshard.client.results import Fact, Json, Review
from memshard.protos.errors import InvalidArgumentError

_COLUMNS: Columns[Json] = {
    "scope": lambda row: "{kind} {id}".format(**row["scope"]),
    "id": lambda row: row["id"],
    "confidence": lambda row: row["confidence"],
    "fact": lambda row: "{subject} {predicate} {object}".format(**row),
    "quote": lambda row: next((it["quote"] for it in row["sources"] if it["quote"]), ""),
}


def configure(parser: argparse.ArgumentParser) -> None:
    decision = parser.add_mutually_exclusive_group()
    decision.add_argument("--approve", metavar="ID", help="accept this fact")
    decision.add_argument("--reject", metavar="ID", help="turn it down for good")
    decision.add_argument("--undo", metavar="ID", help="put it back in the queue")
    for part in ("subject", "predicate", "object"):
        parser.add_argument(f"--{part}", help=f"with --approve: change the {part} first")
    add_daily_flags(parser, scope_required=False)


def run(args: argparse.Namespace) -> int:
    if args.approve is None and (args.subject or args.predicate or args.object):
        raise InvalidArgumentError("--subject, --predicate and --object go with --approve")
    with connect(args) as client:
        if (args.approve, args.reject, args.undo) != (None, None, None):
            print_item(_decide(required_scope(client, args), args), FACT_COLUMNS, as_json=args.json)
            return 0
        scope = chosen_scope(client, args)
        waiting = (Review(scope, fact) for fact in scope.reviews()) if scope else client.reviews()
        rows = (
            {"scope": {"kind": it.scope.kind, "id": it.scope.id}, **it.fact.to_dict()}
            for it in waiting
        )
        print_list(rows, _COLUMNS, as_json=args.json, empty="Nothing waits for review.")
    return 0


def _decide(scope: Memory, args: argparse.Namespace) -> Fact:
    if args.approve is not None:
        return scope.approve(
            args.approve, subject=args.subject, predicate=args.predicate, object=args.object
        )
    return scope.undo_review(args.undo) if args.reject is None else scope.reject(args.reject)
