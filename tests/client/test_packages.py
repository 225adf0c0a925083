"""Both wheels, built and installed outside the checkout, as a new user would."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

USE_THE_SDK = """
import asyncio
from memshard.testing import Server

async def recall(server):
    async with server.async_client() as client:
        return await client.user("ana").recall("boat", strict=True)

with Server() as server, server.client() as client:
    client.user("ana").remember("My boat is called Tern.")
    print(asyncio.run(recall(server)).text)
"""

TYPED_PROGRAM = """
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


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(place, *requirements):
    run(sys.executable, "-m", "venv", place, cwd=place.parent)
    run(place / "bin/pip", "install", "--no-compile", *requirements, cwd=place)
    return place / "bin"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files as they are on disk, so that building leaves the checkout clean."""
    copy = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", *identity, "commit", "-m", "Copy", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheels(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("wheels")
    for project in (source, source / "src"):
        run(sys.executable, "-m", "build", "--outdir", out, project, cwd=out)
    return {wheel.name.split("-")[0]: wheel for wheel in out.glob("*.whl")}


@pytest.fixture(scope="module")
def full(wheels, tmp_path_factory):
    return install(tmp_path_factory.mktemp("full"), wheels["memshard"])


def test_the_two_packages_have_one_version_and_the_same_floors():
    full, thin = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "src")
    )
    assert thin["version"] == full["version"]
    assert set(thin["dependencies"]) <= set(full["dependencies"])


@pytest.mark.services
@pytest.mark.timeout(900)
class TestInstalled:
    def test_the_wheel_lacks_no_file_of_the_packages(self, source, wheels):
        tracked = run("git", "ls-files", "client", "protos", "router", "shard", cwd=source).split()
        packed = zipfile.ZipFile(wheels["memshard"]).namelist()
        assert {f"memshard/{name}" for name in tracked} - set(packed) == set()

    def test_the_full_wheel_runs_the_demo_the_sdk_and_every_command(self, full, tmp_path):
        assert "Porto" in run(full / "memshard", "demo", cwd=tmp_path)
        assert "Tern" in run(full / "python", "-c", USE_THE_SDK, cwd=tmp_path)
        listing = "from memshard.cli.main import COMMANDS; print(*COMMANDS)"
        for name in run(full / "python", "-c", listing, cwd=tmp_path).split():
            assert name in run(full / "memshard", name, "--help", cwd=tmp_path)

    @pytest.mark.parametrize("oldest", [False, True])
    def test_the_thin_wheel_needs_only_grpc_and_protobuf(self, wheels, full, tmp_path, oldest):
        # The oldest grpcio has no wheel for the newest Pythons, so there it is left to float.
        floors = ["protobuf==5.29.*", "grpcio==1.71.*; python_version < '3.14'"] if oldest else []
        thin = install(tmp_path / "thin", wheels["memshard_client"], *floors)
        frozen = run(thin / "pip", "list", "--format=freeze", cwd=tmp_path).lower().split()
        installed = {line.split("==")[0].replace("_", "-") for line in frozen}
        brought_by_others = {"pip", "setuptools", "typing-extensions"}
        assert installed - brought_by_others == {"memshard-client", "grpcio", "protobuf"}
        env = {"PATH": f"{full}{os.pathsep}{os.defpath}"}
        assert "Tern" in run(thin / "python", "-c", USE_THE_SDK, cwd=tmp_path, env=env)

    def test_a_type_checker_tells_the_sync_methods_from_the_async_ones(self, full, tmp_path):
        (tmp_path / "program.py").write_text(TYPED_PROGRAM)
        mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", full / "python"]
        assert "Success" in run(*mypy, "program.py", cwd=tmp_path)

    def test_the_demo_runs_when_installed_from_a_git_url(self, source, tmp_path):
        installed = install(tmp_path / "from-git", f"git+{source.as_uri()}")
        assert "Porto" in run(installed / "memshard", "demo", cwd=tmp_path)
