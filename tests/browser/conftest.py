"""Opens the command's pages in real Chromium, and fails a test whose page logs an error or asks for anything."""

import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

BINARY = Path(__file__).resolve().parents[2] / "target" / "release" / "manychain"


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium")
    assert path, "these tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def manychain(tmp_path):
    def run(arguments):
        done = subprocess.run([BINARY, *arguments.split()], cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def visit(browser):
    faults, pages = [], []

    def open_page(file, width=1100):
        page = browser.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        own = (file.as_uri(), "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(file.as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
