"""The documentation's examples run. A page's `python` blocks are one program, in their order.

The default address stands for an empty test server, and `OpenAI()` reaches a scripted one.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from memshard.client.connections import DEFAULT_ADDRESS
from memshard.testing import Server
from support.chat_server import chat_server

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return "\n".join(blocks)


@pytest.fixture(scope="module")
def own_server():
    with Server() as server:
        yield server


@pytest.fixture
def run(own_server, tmp_path):
    with own_server.client() as client:
        for scope in list(client.scopes()):
            scope.erase()

    def run_script(interpreter, script):
        (tmp_path / "example").write_text(script.replace(DEFAULT_ADDRESS, own_server.address))
        with chat_server() as model:
            env = {
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "MEMSHARD_ADDRESS": own_server.address,
                "OPENAI_BASE_URL": model.url,
                "OPENAI_API_KEY": "dummy",
            }
            done = subprocess.run(
                [*interpreter, "example"], cwd=tmp_path, env=env, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stderr

    return run_script


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_of_a_page_run(run, page):
    run([sys.executable], examples(page, "python"))


def test_the_examples_of_the_command_line_page_run(run):
    script = examples(ROOT / "docs/cli.md", "sh")
    assert "memshard import" in script
    run(["sh", "-e"], script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_of_a_page_leads_to_a_file_and_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]
