"""Flags that several daily commands share."""

import argparse
import json

from memshard.client.encoding import Filters
from memshard.client.results import Json


def json_object(text: str) -> Json:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""must be a JSON object, such as '{"plan": "pro"}'""")
    return value


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters")
    group.add_argument(
        "--where", type=json_object, metavar="JSON", help="""such as '{"seats": {"gte": 9}}'"""
    )
    group.add_argument("--conversation", metavar="ID", help="only this conversation")
    group.add_argument("--author", metavar="ID", help="only this speaker's, in a group")
    group.add_argument("--agent", metavar="ID", help="only what this agent stored")
    group.add_argument("--role", help="only this role, such as user or assistant")
    group.add_argument("--since", metavar="TIME", help="from this ISO 8601 time on")
    group.add_argument("--until", metavar="TIME", help="before this ISO 8601 time")


def filters(args: argparse.Namespace) -> Filters:
    return Filters(
        where=args.where,
        conversation=args.conversation,
        author=args.author,
        agent=args.agent,
        role=args.role,
        since=args.since,
        until=args.until,
    )
