"""The one table of operations, read from the descriptors. No other code lists RPCs."""

from dataclasses import dataclass
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor import ServiceDescriptor

from memshard.protos import memory_pb2


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    path: str
    request: type[Any]
    response: type[Any]
    writes: bool
    scoped: bool
    """The request names a scope, in field 1. Otherwise it is about the tenant or the cluster."""


def operations_of(service: ServiceDescriptor) -> dict[str, Operation]:
    read_only = descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS
    return {
        method.name: Operation(
            name=method.name,
            path=f"/{service.full_name}/{method.name}",
            request=message_factory.GetMessageClass(method.input_type),
            response=message_factory.GetMessageClass(method.output_type),
            writes=method.GetOptions().idempotency_level != read_only,
            scoped="scope" in method.input_type.fields_by_name,
        )
        for method in service.methods
    }


MEMORY = operations_of(memory_pb2.DESCRIPTOR.services_by_name["Memory"])
