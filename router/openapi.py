"""The OpenAPI document: shapes from the descriptors, words from the `.proto` files' comments."""

import re
from collections.abc import Iterable
from importlib import metadata, resources
from typing import Any

import msgspec

from memshard.protos.operations import Operation
from memshard.router.http_json import (
    SCALARS,
    empty_json,
    enum_names,
    is_map,
    is_repeated,
    json_name,
)

Schema = dict[str, Any]

_DECLARATION = re.compile(r"(?:message|rpc) (\w+)|(\w+) = \d+;")
_INTRODUCTION = (
    "Long-term memory for LLM agents. Every operation is a POST of one JSON object. Times are "
    "ISO 8601 text. A write with a request_id is safe to send again. Replies hold every field, "
    "except those that can be unset and are."
)
_ERROR_FIELDS = {
    "reason": {"type": "string", "description": "For programs, such as NOT_FOUND."},
    "message": {"type": "string", "description": "For people."},
    "retry_after_ms": {"type": "integer", "description": "How long to wait, or 0."},
}


def route_of(operation: Operation) -> str:
    return "/v1/" + re.sub(r"(?<=.)(?=[A-Z])", "_", operation.name).lower()


def document(operations: Iterable[Operation]) -> Schema:
    schemas = _Schemas()
    schemas.named["Error"] = _object({"error": _object(_ERROR_FIELDS)})
    paths = {}
    for operation in operations:
        request, reply = operation.request.DESCRIPTOR, operation.response.DESCRIPTOR
        route = route_of(operation)
        paths[route] = {
            "post": {
                "operationId": route.rpartition("/")[2],
                "tags": [operation.path.split("/")[1].rpartition(".")[2]],
                "description": schemas.comment(request.file, f"rpc {operation.name}"),
                "requestBody": {"required": True, **_body(schemas.refer(request))},
                "responses": {
                    "200": {"description": "Done.", **_body(schemas.refer(reply))},
                    "default": {"description": "An error.", **_body(_reference("Error"))},
                },
            }
        }
    version = metadata.version("memshard")
    return {
        "openapi": "3.1.0",
        "info": {"title": "memshard", "version": version, "description": _INTRODUCTION},
        "security": [{"api_key": []}, {}],
        "paths": paths,
        "components": {
            "securitySchemes": {"api_key": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.named,
        },
    }


class _Schemas:
    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}
        self._comments: dict[str, dict[str, str]] = {}

    def comment(self, file: Any, name: str) -> str:
        if file.name not in self._comments:
            source = resources.files("memshard.protos") / file.name.rpartition("/")[2]
            self._comments[file.name] = _read_comments(source.read_text("utf-8"))
        return self._comments[file.name].get(name, "")

    def refer(self, message: Any) -> Schema:
        if message.name not in self.named:
            # Named first, since a message may hold itself.
            schema = self.named[message.name] = self._described(message.file, message.name)
            schema["type"] = "object"
            schema["properties"] = {
                json_name(field): self._field(field)
                | self._described(message.file, f"{message.name}.{field.name}")
                for field in message.fields
            }
        return _reference(message.name)

    def _described(self, file: Any, name: str) -> Schema:
        return {"description": words} if (words := self.comment(file, name)) else {}

    def _field(self, field: Any) -> Schema:
        if (empty := empty_json(field)) is not None:
            anything = {"type": "object", "additionalProperties": True}
            return {"type": "array", "items": anything} if empty == [] else anything
        if is_map(field):
            value = field.message_type.fields_by_name["value"]
            return {"type": "object", "additionalProperties": self._one(value)}
        one = self._one(field)
        return {"type": "array", "items": one} if is_repeated(field) else one

    def _one(self, field: Any) -> Schema:
        if field.message_type is not None:
            return self.refer(field.message_type)
        if field.enum_type is not None:
            return {"type": "string", "enum": list(enum_names(field).values())}
        return msgspec.json.schema(SCALARS[field.type])


def _read_comments(source: str) -> dict[str, str]:
    """By "rpc Name", "Message" or "Message.field". Generated descriptors hold no comments."""
    comments, above, message = {}, [], ""
    for line in map(str.strip, source.splitlines()):
        if line.startswith("//"):
            above.append(line.removeprefix("//").strip())
            continue
        if declared := _DECLARATION.search(line):
            if line.startswith("message"):
                name = message = declared[1]
            else:
                name = declared[0] if declared[1] else f"{message}.{declared[2]}"
            comments[name] = " ".join(above)
        above = []
    return comments


def _object(fields: dict[str, Any]) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _body(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
