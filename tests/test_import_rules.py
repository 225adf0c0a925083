"""Imports go in one direction, so that each part can be read, and the SDK installed, alone."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

MAY_IMPORT = {
    "protos": {"protos"},
    "client": {"client", "protos"},
    "src/memshard/common": {"common", "protos"},
    "router": {"router", "common", "protos"},
    "shard": {"shard", "common", "protos"},
}
# The memory rules do no I/O, and storage knows nothing of them.
MUST_NOT_IMPORT = {
    "shard/storage": ("memshard.shard.memory", "memshard.shard.recall", "memshard.shard.learn"),
    "shard/memory": ("memshard.shard.storage", "memshard.shard.handlers", "asyncio", "grpc"),
    "shard/recall": ("memshard.shard.storage", "memshard.shard.handlers", "grpc"),
    "shard/handlers": ("memshard.shard.storage", "asyncio", "grpc"),
}


def imports(folder, pattern="**/*.py"):
    files = list((ROOT / folder).glob(pattern))
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((file.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_each_part_imports_only_the_parts_below_it(folder):
    own = [(file, name) for file, name in imports(folder) if name.startswith("memshard.")]
    assert [
        (file, name) for file, name in own if name.split(".")[1] not in MAY_IMPORT[folder]
    ] == []


@pytest.mark.parametrize("folder", MUST_NOT_IMPORT)
def test_layers_of_a_shard_stay_apart(folder):
    assert [
        found for found in imports(folder) if found[1].startswith(MUST_NOT_IMPORT[folder])
    ] == []


@pytest.mark.parametrize("folder", ["protos", "client"])
def test_sdk_needs_only_grpc_and_protobuf(folder):
    packages = {name.partition(".")[0] for _, name in imports(folder, "*.py")}
    assert packages - sys.stdlib_module_names <= {"memshard", "grpc", "google"}
