"""What a user's type checker and a user's import see."""

import subprocess
import sys
from pathlib import Path

import pytest

import memshard

PROGRAM = """
from collections.abc import Iterator
from datetime import datetime
from typing import assert_type
from memshard import AsyncClient, AsyncMemory, Client, Fact, Memory

async def use(blocking: Client, awaited: AsyncClient) -> None:
    assert_type(blocking.user("a").recall("q").messages[0].at, datetime)
    assert_type((await awaited.user("a").recall("q", role="user")).text, str)
    assert_type(blocking.user("a").facts(), Iterator[Fact])
    assert_type(await awaited.user("a").facts(), list[Fact])
    assert_type(next(blocking.scopes()), Memory)
    async for review in awaited.reviews():
        assert_type(review.scope, AsyncMemory)
    blocking.user("a").recall("q", limt=3)  # type: ignore[call-arg]
    blocking.user("a").remember("x", learn="later")  # type: ignore[arg-type]
    awaited.user("a").erase()  # type: ignore[unused-coroutine]
"""


@pytest.mark.services
def test_a_type_checker_tells_the_sync_methods_from_the_async_ones(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env={"MYPYPATH": str(Path(memshard.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout


def test_every_exported_name_exists():
    assert [getattr(memshard, name).__name__ for name in memshard.__all__] == memshard.__all__


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import memshard, memshard.cli.main", {"grpc"}),
        (
            "import memshard.testing, memshard.cli.recall, memshard.cli.import_",
            {"numpy", "faiss", "igraph", "rocksdict", "obstore", "opentelemetry", "aiohttp"},
        ),
    ],
)
def test_an_import_loads_no_library_that_it_does_not_need(statement, unwanted):
    program = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert unwanted.isdisjoint(loaded)
