import re

import pytest
from playwright.sync_api import expect

from outrider import Client, Deadlock
from tests.console.browser import with_console
from tests.console.steps import queue_for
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
    with with_console(store=tmp_path / "outrider.db") as process:
        with Client(process.address) as client:
            task = client.open_task("t")
            coder, qa, docs = map(task.agent, ("coder", "qa", "docs"))
            with coder.lock("code"), qa.lock("tests"):
                for agent, key in ((coder, "tests"), (docs, "code")):
                    queue_for(agent.board, key)
                eventually(lambda: all(lock.waiters for lock in task.board.locks()))
                with pytest.raises(Deadlock), qa.lock("code", wait=60):
                    pass

                page = visit("task", "t", "board", at=process, space="default")
                locks = page.locator("[data-key=Locks] td :is(code, .what)")
                expect(locks).to_have_text(["code", "coder", "docs", "tests", "qa", "coder"])
                expect(page.locator(".node.cycle text")).to_have_text(["qa", "coder"])
                expect(page.locator(".edge:not(.cycle) title")).to_have_text(
                    "docs waits for lock code, blocked by coder"
                )
        process.restart()
        page.reload()
        expect(page.locator(".edge.refused title")).to_have_text("qa waits for lock code, blocked by coder")


def change(visit, sidecar, before, after):
    for value in (before, after):
        sidecar.board.put("k", value, overwrite=True)
    return visit("board", query="?key=k").locator(".listing:has(.added)")


@pytest.mark.parametrize(("start", "end"), [(3_800, 0), (3_800, 3_800), (0, 3_800)])
def test_a_change_anywhere_in_a_long_text_is_shown(visit, sidecar, start, end):
    before, after = ({"text": "a" * start + word + "z" * end} for word in ("approved", "REJECTING"))
    diff = change(visit, sidecar, before, {"new": "n" * 3_000, **after})

    expect(diff.locator(".removed")).to_contain_text("approved")
    expect(diff.locator(".added").last).to_contain_text("REJECTING")


def test_what_replaces_a_long_list_is_shown_and_so_is_the_rest_on_request(visit, page, sidecar):
    diff = change(visit, sidecar, list(range(1_000)), ["wiped"])

    expect(diff.locator(".added")).to_have_text('"wiped"')
    expect(diff.locator(".added")).to_be_in_viewport()
    diff.get_by_role("link", name="more removed lines").click()
    expect(diff.locator(".removed")).to_have_count(1_000)


def test_changes_far_apart_in_a_long_list_are_each_shown(visit, sidecar):
    changed = [f"new-{number}" if number % 1_000 == 0 else number for number in range(3_001)]
    diff = change(visit, sidecar, list(range(3_001)), changed)

    expect(diff.locator(".added")).to_contain_text(["new-0", "new-1000", "new-2000", "new-3000"])
    expect(diff.locator(".removed")).to_have_count(4)


def test_a_deleted_keys_history_can_be_reached(visit, sidecar):
    sidecar.board.put("plan", "the only copy")
    sidecar.board.delete("plan", overwrite=True)
    (page := visit("board")).get_by_role("link", name="With deleted").click()
    page.get_by_role("link", name="plan").click()

    expect(page.locator(".removed")).to_have_text('"the only copy"')


def test_agents_of_one_name_on_the_spaces_board_are_told_apart_by_their_tasks(visit, sidecar):
    east, west = (sidecar.open_task(name).agent("worker").space_board for name in ("east", "west"))
    east.put("stock", 1)
    with east.lock("a"), west.lock("b"):
        queue_for(east, "b")
        eventually(lambda: any(lock.waiters for lock in sidecar.board.locks()))
        page = visit("task", "east", "board")
        expect(page.locator(".node text")).to_have_text(["worker in east", "worker in west"])
        with pytest.raises(Deadlock), west.lock("a", wait=60):
            pass

        visit("board")
        expect(page.locator("[data-key=Values] tbody")).to_contain_text("worker in east")
        expect(page.locator("[data-key=Locks] tbody tr").last).to_contain_text(re.compile("worker in west.*in east"))
        expect(page.get_by_text("worker in west → worker in east → worker in west")).to_be_visible()
    for task in ("east", "west"):
        expect(visit("task", task).locator(".timeline .node text")).to_have_text(["worker in west", "worker in east"])


def test_a_lock_on_a_prefix_says_what_it_covers(visit, sidecar):
    with sidecar.board.lock("src/", prefix=True), sidecar.board.lock("notes"):
        rows = visit("board").locator("[data-key=Locks] tbody tr")
        expect(rows).to_have_count(2)
        expect(rows.filter(has_text="and every key under it").locator("code")).to_have_text(["src/"])
