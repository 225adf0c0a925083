"""Calling the Admin service from the command line."""

import argparse
import json
from typing import Any

import grpc
from google.protobuf import json_format
from google.protobuf.message import Message

from memshard.cli.connect import add_connection_flags, endpoint
from memshard.protos import cluster_pb2
from memshard.protos.operations import operations_of
from memshard.protos.transport import error_from_rpc


def add_admin_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_connection_flags(parser)


def call_admin(args: argparse.Namespace, method: str, **fields: Any) -> Any:
    operation = operations_of(cluster_pb2.DESCRIPTOR.services_by_name["Admin"])[method]
    server, body = endpoint(args), operation.request(**fields).SerializeToString()
    with server.dial(grpc) as channel:
        try:
            reply = channel.unary_unary(operation.path)(body, args.timeout, server.metadata)
        except grpc.RpcError as error:
            raise error_from_rpc(error) from None
    return operation.response.FromString(reply)


def print_json(message: Message) -> None:
    fields = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    print(json.dumps(fields, indent=2))
