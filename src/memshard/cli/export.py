"""Write one scope, or the whole tenant, as JSON Lines, with history. The file is not encrypted.

examples:
  memshard export --user ana > ana.jsonl
  memshard export --all --output tenant.jsonl
  memshard export --all --output tenant.jsonl --resume
"""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from memshard.cli.connect import add_connection_flags, add_scope_flags, chosen_scope, connect
from memshard.cli.output import counted, note
from memshard.client.integrations import exports
from memshard.protos.errors import InvalidArgumentError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on from FILE.partial, after an interruption"
    )
    add_scope_flags(parser).add_argument("--all", action="store_true", help="the whole tenant")
    add_connection_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.resume and args.output is None:
        raise InvalidArgumentError("--resume needs --output FILE")
    with connect(args) as client, tqdm(unit=" records", disable=None, leave=False) as bar:
        scope = chosen_scope(client, args)
        if args.output is None:
            count = exports.write(client, scope, sys.stdout.buffer, bar.update)
        else:
            count = exports.save(client, scope, args.output, bar.update, resume=args.resume)
    note(f"Exported {counted(count, 'record')}.")
    return 0
