"""What several tests do to a sidecar, or ask of a page."""

import contextlib
import threading

from playwright.sync_api import expect

from outrider import OutriderError
from tests.server.api.team import secret

PLEA = "Please approve the fix."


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
        page.wait_for_event("request", lambda sent: sent.url.endswith("/ListEscalations"))
