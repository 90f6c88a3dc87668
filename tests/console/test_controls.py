"""Pausing, cancelling and purging by label."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import enter
from tests.support import PLENTY

pytestmark = pytest.mark.integration

ACME = {"customer": "acme"}


@pytest.fixture
def tasks(sidecar):
    finished = sidecar.open_task("acme-old", labels=ACME)
    finished.board.put("address", "1 Main Street")
    finished.finish()
    running = sidecar.open_task("acme-new", labels=ACME, **PLENTY)
    running.child("research")
    return finished, running, sidecar.open_task("other", labels={"customer": "globex"}, **PLENTY)


@pytest.mark.parametrize(
    ("whom", "said"),
    [({}, "This space"), ({"agent": "coder"}, "Agent 'coder'"), ({"labels": ACME}, "Work labelled 'customer=acme'")],
    ids=["space", "agent", "label"],
)
def test_a_pause_is_seen_on_the_spaces_pages_and_can_be_lifted_there(visit, page, sidecar, tasks, whom, said):
    (coder := tasks[1].agent("coder")).send("qa", "Starting.")
    sidecar.pause(note="a bad deploy", **whom)
    for view in (["tasks"], ["task", "acme-new"]):
        expect(visit(*view).locator(".pauses")).to_contain_text(f"{said} is paused (a bad deploy)")
    expect(page.locator(".heading")).to_contain_text("paused")

    page.get_by_role("button", name="Unpause").click()
    expect(page.locator(".pauses")).to_have_count(0)
    assert coder.send("qa", "Going on.").allowed


def test_one_label_is_paused_and_no_other(visit, tasks):
    enter(page := visit("controls"), "Labels", "customer = acme")
    page.get_by_label("Note").fill("unpaid")
    page.get_by_role("button", name="Pause", exact=True).click()

    expect(page.locator(".pauses")).to_contain_text("(unpaid)")
    assert [task.agent("a").send("b", "Hello.").allowed for task in tasks[1:]] == [False, True]
    expect(visit("tasks").locator("tr", has_text="paused").locator("a.name")).to_have_text(["acme-new"])


def test_cancelling_says_what_it_will_touch_and_waits_for_a_yes(visit, tasks):
    (page := visit("tasks", query="?label=customer=acme")).get_by_role("link", name="Pause, cancel or purge").click()
    page.get_by_role("button", name="Cancel…").click()
    expect(question := page.get_by_role("alertdialog")).to_contain_text("1 unfinished task and 1 descendant")
    expect(question.locator("a.name")).to_have_text(["acme-new"])
    page.keyboard.press("Enter")  # the safe answer has the focus
    expect(question).to_have_count(0)
    assert tasks[1].status().state == "running"

    page.get_by_role("button", name="Cancel…").click()
    question.get_by_role("button", name="Cancel them").click()
    expect(page.get_by_role("alert")).to_have_text("Cancelled 1 task.")
    assert [task.status().state for task in tasks] == ["done", "cancelled", "running"]


def test_a_question_is_withdrawn_when_the_labels_change(visit, tasks):
    (page := visit("controls", query="?label=customer=acme")).get_by_role("button", name="Cancel…").click()
    expect(page.get_by_role("alertdialog")).to_be_visible()
    enter(page, "Labels", "customer=globex")

    expect(page.get_by_role("link", name="other")).to_be_visible()
    expect(page.get_by_role("alertdialog")).to_have_count(0)


@pytest.mark.parametrize("remove_labels", [False, True])
def test_purging_says_what_it_removed_and_what_it_left(visit, tasks, remove_labels):
    (page := visit("controls", query="?label=customer=acme")).get_by_role("button", name="Purge…").click()
    expect(page.get_by_role("alertdialog").locator("a.name")).to_have_text(["acme-old"])
    page.get_by_label("Remove their labels").set_checked(remove_labels)
    page.get_by_role("button", name="Purge them").click()

    expect(page.get_by_role("alert")).to_contain_text("Purged 1 task. It left 1 unfinished task")
    assert tasks[0].board.get("address") is None
    assert tasks[0].status().labels == ({} if remove_labels else ACME)
