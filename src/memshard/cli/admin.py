"""Calling the Admin service from the command line."""

import argparse
from typing import Any

import grpc
from google.protobuf import json_format
from google.protobuf.message import Message

from memshard.cli.connect import add_connection_flags, endpoint, naming_the_fix
from memshard.protos import cluster_pb2
from memshard.protos.operations import operations_of
from memshard.protos.transport import error_from_rpc


def add_admin_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_connection_flags(parser)


def call_admin(args: argparse.Namespace, method: str, *, wait_s: float = 0, **fields: Any) -> Any:
    """`wait_s` is for a call that is known to take longer than most."""
    operation = operations_of(cluster_pb2.DESCRIPTOR.services_by_name["Admin"])[method]
    server, body = endpoint(args), operation.request(**fields).SerializeToString()
    timeout_s = max(args.timeout, wait_s)
    with naming_the_fix(server), server.dial(grpc) as channel:
        try:
            reply = channel.unary_unary(operation.path)(body, timeout_s, server.metadata)
        except grpc.RpcError as error:
            raise error_from_rpc(error) from None
    return operation.response.FromString(reply)


def as_dict(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
