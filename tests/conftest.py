import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from onnx2cann.compiler.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["onnx2cann", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="module")
def open_page():
    """Opens a file in Chromium, and fails on any console error, dialog or network request. One browser a module."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    complaints = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:

        def open_file(path, **options):
            page = browser.new_page(**options)
            page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
            page.on("request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r.url))
            page.on("pageerror", lambda error: complaints.append(error))
            page.on("dialog", lambda dialog: complaints.append(dialog) or dialog.dismiss())
            page.goto(Path(path).absolute().as_uri())
            return page

        yield open_file
    assert not complaints
