"""Create, list and revoke API keys. A server with no keys trusts every caller on loopback; its
first key ends that, so make the operator's first.

  export MEMSHARD_API_KEY=$(memshard keys create --role admin)
  memshard keys create --tenant acme --role write --label "support bot"
  memshard keys create --tenant acme --role read --allow user:ana --allow org:acme
  memshard keys list
  memshard keys revoke ID
"""

import argparse
from collections.abc import Iterator

from memshard.cli.admin import add_admin_flags, as_dict, call_admin
from memshard.cli.output import Columns, note, print_json, print_list
from memshard.protos.cluster_pb2 import ApiKey
from memshard.protos.memory_pb2 import Scope
from memshard.protos.scopes import KINDS

_COLUMNS: Columns[ApiKey] = {
    "id": lambda key: key.id,
    "tenant": lambda key: key.tenant,
    "role": lambda key: key.role,
    "scopes": lambda key: key.allowed_scopes or "all",
    "created": lambda key: key.created_at.partition("T")[0],
    "state": lambda key: "revoked" if key.revoked else "active",
    "label": lambda key: key.label,
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="make a key, and print its secret once")
    create.add_argument("--role", required=True, choices=("read", "write", "admin"))
    create.add_argument("--tenant", help="whose data it reaches (default: your own key's)")
    create.add_argument("--label", help="a note on what it is for")
    create.add_argument(
        "--allow",
        action="append",
        type=_scope,
        metavar="KIND:ID",
        help="limit it to this scope, such as user:ana; may be repeated",
    )
    listing = actions.add_parser("list", help="list keys, without their secrets")
    listing.add_argument("--tenant", help="only this tenant's")
    revoke = actions.add_parser("revoke", help="end a key, with no restart")
    revoke.add_argument("id", help="as `memshard keys list` shows it")
    for action in (create, listing, revoke):
        add_admin_flags(action)


def run(args: argparse.Namespace) -> int:
    if args.action == "list":
        if args.json:
            print_json([as_dict(key) for key in _keys(args)])
        else:
            print_list(_keys(args), _COLUMNS, as_json=False, empty="No keys.")
        return 0
    if args.action == "create":
        fields = {name: getattr(args, name) for name in ("tenant", "role", "label", "allow")}
        reply = call_admin(args, "CreateKey", **fields)
        note(f"Created key {reply.key.id} for {reply.key.tenant}. Its secret is shown only now.")
        line = reply.secret
    else:
        reply = call_admin(args, "RevokeKey", id=args.id)
        line = f"Revoked key {reply.id}."
    if args.json:
        print_json(as_dict(reply))
    else:
        print(line)
    return 0


def _keys(args: argparse.Namespace) -> Iterator[ApiKey]:
    token = None
    while token != "":
        page = call_admin(args, "ListKeys", tenant=args.tenant, page_token=token)
        yield from page.keys
        token = page.next_page_token


def _scope(text: str) -> Scope:
    kind, _, scope_id = text.partition(":")
    if kind not in KINDS or not scope_id:
        raise argparse.ArgumentTypeError("must be user:ID, group:ID or org:ID")
    return Scope(kind=kind, id=scope_id)
