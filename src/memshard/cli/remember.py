"""Store one message, and print its id.

examples:
  memshard remember --user ana "I moved to Porto."
  memshard remember --user ana --role assistant - < reply.txt
"""

import argparse
import sys

from memshard.cli.connect import add_daily_flags, open_scope
from memshard.cli.flags import json_object
from memshard.cli.output import print_json, printable
from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="+", help="what was said, or - to read standard input")
    parser.add_argument("--role", default="user", help="user (default), assistant, system or tool")
    parser.add_argument("--name", help="the speaker's display name")
    parser.add_argument("--id", help="the message's id; sending it again then changes nothing")
    parser.add_argument("--at", metavar="TIME", help="when it was said, in ISO 8601 (default: now)")
    parser.add_argument("--conversation", metavar="ID", help="the conversation that it is part of")
    parser.add_argument("--author", metavar="ID", help="the speaker's user id, in a group")
    parser.add_argument("--agent", metavar="ID", help="the agent that stores it")
    parser.add_argument("--metadata", type=json_object, metavar="JSON", help="for filters")
    parser.add_argument("--expires-at", metavar="TIME", help="when to forget it")
    parser.add_argument(
        "--learn",
        choices=("wait", "background", "off"),
        default="wait",
        help="when to learn facts from it (default: wait, so the next command sees them)",
    )
    add_daily_flags(parser)


def run(args: argparse.Namespace) -> int:
    text = _standard_input() if args.text == ["-"] else " ".join(args.text)
    with open_scope(args, agent=args.agent) as scope:
        remembered = scope.remember(
            {"role": args.role, "content": text, "name": args.name, "id": args.id},
            at=args.at,
            conversation=args.conversation,
            author=args.author,
            metadata=args.metadata,
            expires_at=args.expires_at,
            learn=args.learn,
        )
    if args.json:
        print_json(remembered)
    else:
        print(printable(remembered.message_ids[0]))
    return 0


def _standard_input() -> str:
    data = sys.stdin.buffer.read(limits.CONTENT_BYTES + 1)
    if len(data) > limits.CONTENT_BYTES:
        raise InvalidArgumentError(f"the text is over the limit of {limits.CONTENT_BYTES:,} bytes")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(f"standard input is not UTF-8, at byte {error.start}") from None
