"""What importing the package gives, and what it costs."""

import subprocess
import sys

import pytest

import memshard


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
