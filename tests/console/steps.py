"""What several tests do to a sidecar, or ask of a page."""

import contextlib
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from outrider import OutriderError
from tests.server.api.team import secret

PLEA = "Please approve the fix."
PHONE = {"width": 360, "height": 740}
IN_BOTH_BROWSERS = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


def spend(task, units, agent="worker"):
    """Charges whole units of money."""
    task.agent(agent).charge(input_tokens=round(units * 1_000), model="dear")


def loop(task):
    while task.agent("coder").send("qa", PLEA).allowed:
        pass


def queue_for(board, key):
    """Waits for a lock in the background."""

    def wait():
        with contextlib.suppress(OutriderError), board.lock(key, wait=60):
            pass

    threading.Thread(target=wait, daemon=True).start()


def names(page):
    return expect(page.locator("tbody a.name"))


def enter(page, box, text):
    page.get_by_label(box, exact=True).fill(text)
    page.keyboard.press("Enter")


def sign_in(page, name):
    enter(page, "Token", secret(name))


def await_update(page):
    """Returns once a whole update that began after this call has been drawn, which is when the next one begins."""
    for _ in range(2):
        page.wait_for_event("request", lambda sent: sent.url.endswith("/ListWaits"))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, action):
    page.get_by_role("radio", name=action).check()


def state(page):
    return expect(page.locator(".heading .dotted"))


def check_accessibility(page):
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
