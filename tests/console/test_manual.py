"""The commands in docs/console.md, run as they are written but on free ports."""

import contextlib
import os
import re
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.docs.manual import ROOT, blocks

pytestmark = pytest.mark.integration

DEMO, SERVE, SCREENSHOT = (
    shlex.split(line, comments=True) for block in blocks("docs/console.md", "sh") for line in block.text.splitlines()
)


@contextlib.contextmanager
def running(command, folder):
    """Gives the console's address, as the command announces it."""
    arguments = [sys.executable, "-m", "outrider_server", *(word.replace(":7412", ":0") for word in command[1:])]
    options = {"cwd": folder, "env": {**os.environ, "OUTRIDER_LISTEN": "127.0.0.1:0"}, "text": True}
    # The demo's sidecar logs its address before the exhibits are ready, and the demo then prints it with a comma.
    pattern = r"console is at (\S+)," if command == DEMO else r"console is at (\S+)"
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        try:
            yield next(found[1] for line in process.stdout if (found := re.search(pattern, line)))
        finally:
            process.terminate()
            assert "Traceback" not in process.communicate()[0]


def test_serve_shows_an_empty_console(page, tmp_path):
    with running(SERVE, tmp_path) as console:
        page.goto(console)
        expect(page.get_by_text("Nothing is stuck")).to_be_visible()


def test_the_demo_fills_every_view_and_its_tasks_go_on_once_decided(page, tmp_path):
    views = {
        "overview": "fix-rounding",
        "usage?by=agent": "by day",
        "tasks": "refunds · CHECKED",
        "task/fix-rounding": "loop evidence",
        "task/market-study": "9 descendants",
        "task/refund-311/workflow": "if amount > 500",
        "board?key=release": "deployer → builder → tester → deployer",
        "escalations": "3 of 3 escalations",
    }
    with running(DEMO, tmp_path) as console:
        page.set_viewport_size({"width": 360, "height": 800})
        for view, text in views.items():
            page.goto(f"{console}/#/default/{view}")
            expect(page.locator("main")).to_contain_text(text)
            assert page.locator(".table").evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)"), view

        for task in ("fix-rounding", "market-study", "refund-312"):
            page.goto(f"{console}/#/default/escalations/{task}")
            expect(page.get_by_role("heading", level=1)).to_have_text(task)
            if task == "refund-312":
                page.get_by_label("Merge").fill('{"risk": 0.1}')
            page.get_by_role("button", name="Resume").click()
            expect(page.locator(".heading .dotted")).to_have_text("done")


def test_the_screenshot_can_be_remade(tmp_path):
    subprocess.run([sys.executable, *SCREENSHOT[1:-1], tmp_path / "new.webp"], cwd=ROOT, check=True)

    for picture in (tmp_path / "new.webp", ROOT / SCREENSHOT[-1]):
        assert 50_000 < picture.stat().st_size < 200_000
