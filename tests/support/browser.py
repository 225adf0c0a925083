"""The `chromium` on PATH, headless, and kept from calling home."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium must be on PATH"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser
