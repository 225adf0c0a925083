"""Print what an agent would be told before it answers the query.

examples:
  memshard recall --user ana "where does she live?"
  memshard recall --user ana --also-org acme --explain "refund policy"
"""

import argparse

from memshard.cli.connect import add_daily_flags, connect, required_scope
from memshard.cli.flags import add_filter_flags, filters
from memshard.cli.output import Columns, note, print_json, print_list, printable
from memshard.client.results import Recall

_Ranked = tuple[float, str, str, dict[str, float]]
_COLUMNS: Columns[_Ranked] = {
    "score": lambda item: item[0],
    "id": lambda item: item[1],
    "item": lambda item: item[2][:60],
    "signals": lambda item: ", ".join(
        f"{name} {value:+.2f}"
        for name, value in sorted(item[3].items(), key=lambda signal: -abs(signal[1]))
        if round(value, 2)
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="*", help="what the agent was asked")
    parser.add_argument("--limit", type=int, metavar="N", help="items of each layer (default: 10)")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="of text (default: 1500)")
    parser.add_argument("--min-score", type=float, metavar="X", help="from 0 (keep all) to 1")
    for kind in ("group", "org"):
        parser.add_argument(
            f"--also-{kind}", action="append", default=[], metavar="ID", help=f"add this {kind}"
        )
    parser.add_argument("--no-graph", action="store_true", help="do not walk the fact graph")
    parser.add_argument("--explain", action="store_true", help="show each item's score, and why")
    add_daily_flags(parser)
    add_filter_flags(parser)


def run(args: argparse.Namespace) -> int:
    with connect(args) as client:
        # Strict: a person would take an empty answer from a dead server for an empty memory.
        found = required_scope(client, args).recall(
            " ".join(args.query),
            limit=args.limit,
            max_tokens=args.max_tokens,
            min_score=args.min_score,
            also=[*map(client.group, args.also_group), *map(client.org, args.also_org)],
            graph=not args.no_graph,
            explain=args.explain,
            strict=True,
            **filters(args),
        )
    if args.json:
        print_json(found)
    elif args.explain:
        ranked = [item for part in (found, *found.shared) for item in _ranked(part)]
        print_list(ranked, _COLUMNS, as_json=False, empty="Nothing found.")
    elif found.text:
        print(printable(found.text))
    else:
        note("Nothing found.")
    return 0


def _ranked(found: Recall) -> list[_Ranked]:
    items = [(it.score, it.id, f"{it.subject} {it.predicate} {it.object}") for it in found.facts]
    items += [(it.score, it.id, it.summary) for it in found.episodes]
    items += [(it.score, it.id, it.text) for it in found.messages]
    return [(score, id, text, found.explanations.get(id, {})) for score, id, text in items]
