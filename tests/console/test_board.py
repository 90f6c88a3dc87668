import contextlib
import threading

import pytest
from playwright.sync_api import expect

from outrider import Client, Deadlock, OutriderError
from tests.console.browser import with_console
from tests.support import eventually

pytestmark = pytest.mark.integration


def test_history_is_shown_as_changes_and_large_numbers_are_exact(visit, sidecar):
    for value in ({"id": 9007199254740993, "steps": ["a"]}, {"id": 9007199254740995, "steps": ["a", 'b, "{c}"']}):
        sidecar.board.put("plan", value, overwrite=True)
    sidecar.board.put("blob", b"\x00\xff")
    (page := visit("board")).get_by_role("link", name="plan").click()

    expect(page.locator(".removed")).to_have_text(['"id": 9007199254740993,'])
    expect(page.locator(".added")).to_have_text(['"id": 9007199254740995,', r'"b, \"{c}\""'])
    page.get_by_role("link", name="blob").click()
    expect(page.locator(".listing")).to_have_text(["00 ff"])


def test_keys_come_in_pages(visit, sidecar):
    sidecar.board.transact(put={f"key-{number:02}": number for number in range(60)})
    (page := visit("board")).get_by_role("link", name="Next").click()

    expect(page.locator("tbody a.name")).to_have_text([f"key-{number}" for number in range(50, 60)])


def test_holders_waiters_and_a_refused_cycle_are_drawn_and_the_cycle_outlives_a_restart(visit, tmp_path):
    def wait(agent, key):
        with contextlib.suppress(OutriderError), agent.lock(key, wait=60):
            pass

    with with_console(store=tmp_path / "outrider.db") as process:
        with Client(process.address) as client:
            task = client.open_task("t")
            coder, qa, docs = map(task.agent, ("coder", "qa", "docs"))
            with coder.lock("code"), qa.lock("tests"):
                for agent, key in ((coder, "tests"), (docs, "code")):
                    threading.Thread(target=wait, args=(agent, key), daemon=True).start()
                eventually(lambda: all(lock.waiters for lock in task.board.locks()))
                with pytest.raises(Deadlock), qa.lock("code", wait=60):
                    pass

                page = visit("task", "t", "board", at=process, space="default")
                locks = page.locator("[data-key=Locks] td:nth-child(-n+3)")
                expect(locks).to_have_text(["code", "coder", "docs", "tests", "qa", "coder"])
                expect(page.locator(".node.cycle text")).to_have_text(["qa", "coder"])
                expect(page.locator(".edge:not(.cycle) title")).to_have_text(
                    "docs waits for lock code, blocked by coder"
                )
        process.restart()
        page.reload()
        expect(page.locator(".edge.refused title")).to_have_text("qa waits for lock code, blocked by coder")
