import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.console.browser import crowd, with_console
from tests.console.steps import enter, names
from tests.support import PLENTY

pytestmark = pytest.mark.integration


def test_the_list_is_live_and_filters_by_state_and_label(visit, sidecar):
    expect((page := visit("tasks")).get_by_text("No tasks in space")).to_be_visible()
    sidecar.open_task("web-1", labels={"team": "web"}).finish()
    sidecar.open_task("web-2", labels={"team": "web"})
    sidecar.open_task("data-1", labels={"team": "data"}, profile="unlimited")
    names(page).to_have_text(["data-1", "web-2", "web-1"])

    enter(page, "Labels", "team=web")
    names(page).to_have_text(["web-2", "web-1"])
    page.get_by_role("link", name="Done").click()
    names(page).to_have_text(["web-1"])


def test_a_labels_value_may_hold_a_comma(visit, sidecar):
    sidecar.open_task("both", labels={"regions": "eu,us", "team": "web"})
    sidecar.open_task("one", labels={"regions": "eu", "team": "web"})
    (page := visit("tasks")).get_by_role("link", name="regions=eu,us").click()
    names(page).to_have_text(["both"])

    names(visit("tasks", query="?label=regions=eu, team=web")).to_have_text(["one"])


def test_choosing_a_space_changes_the_data_and_the_links(visit, sidecar, space):
    sidecar.open_task("t")
    enter(page := visit("tasks", space="another"), "Space", space)

    expect(page.get_by_role("link", name="t", exact=True)).to_have_attribute("href", f"#/{space}/task/t")


def test_a_new_message_appears_without_a_reload_or_a_loss_of_focus(visit, sidecar):
    coder = sidecar.open_task("t", **PLENTY).agent("coder")
    (tools := (page := visit("task", "t")).get_by_role("link", name="Tools")).focus()
    page.evaluate("window.isTheSamePage = true")
    coder.tool_call("grep", "login")
    coder.tool_result("grep", "auth.py")
    coder.send("qa", "Found it.")

    expect(page.locator(".timeline .said")).to_have_text(["login", "auth.py", "Found it."])
    expect(tools).to_be_focused()
    assert page.evaluate("window.isTheSamePage")
    page.keyboard.press("Enter")
    expect(page.locator(".timeline .said")).to_have_text(["login", "auth.py"])


def test_a_row_that_has_the_keyboard_stays_until_the_keyboard_leaves(visit, sidecar):
    task = sidecar.open_task("old")
    (link := (page := visit("tasks", query="?state=running")).get_by_role("link", name="old")).focus()
    task.finish()
    sidecar.open_task("new")

    expect(page.get_by_role("link", name="new", exact=True)).to_be_visible()
    expect(link).to_be_focused()
    page.get_by_label("Labels").focus()
    names(page).to_have_text(["new"])


def test_a_task_shows_its_tree_its_burn_down_and_who_spent_what(visit, sidecar):
    task = sidecar.open_task("t", max_tokens=10_000)
    task.agent("lead").charge(input_tokens=1_000, model="large")
    expect((page := visit("task", "t")).locator("figcaption")).to_have_text("9,000 left of 10,000")
    task.child("a").child("b").agent("reader").charge(input_tokens=3_000, model="small")
    task.raise_limits(tokens=500)

    expect(page.locator(".chart title")).to_have_text(
        [re.compile(f": {left}$") for left in ("10,000", "9,000", "6,000", "6,500")]
    )
    expect(page.locator(".shares tbody tr")).to_have_text(
        [
            re.compile(rf"^{row}\s*0\.003 USD$")
            for row in ("reader3,000", "lead1,000", "small3,000", "large1,000", "a3,000", ".*1,000")
        ]
    )
    page.locator(".tree ul ul").get_by_role("link", name="b").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("b")


def test_ten_thousand_tasks_and_five_thousand_messages_come_in_pages(visit):
    with with_console() as process, ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(asyncio.run, crowd(process.address, messages=5_030)).result()
        names(page := visit("tasks", at=process, space="default")).to_have_count(50)
        first = page.locator("tbody a.name").all_inner_texts()
        page.get_by_role("link", name="Older").click()
        expect(page.get_by_text("Page 2 · 50 tasks")).to_be_visible()
        assert not set(first) & set(page.locator("tbody a.name").all_inner_texts())
        names(visit("tasks", query="?label=n%3D0", at=process, space="default")).to_have_text(["task-0"])

        said = visit("task", "long", at=process, space="default").locator(".timeline .said")
        expect(said).to_have_count(100)
        expect(said.last).to_have_text("Ticket 5030 is sorted.")
        expect(said.last).to_be_in_viewport()
        expect(page.get_by_text("30 older entries are no longer kept")).to_be_visible()
        for link, oldest in (("Older", 4_831), ("Oldest", 31), ("Newer", 130), ("Latest", 4_931)):
            page.get_by_role("link", name=link, exact=True).click()
            expect(said.first).to_have_text(f"Ticket {oldest} is sorted.")


def test_an_unknown_task_is_said_so_until_it_is_opened(visit, sidecar):
    expect((page := visit("task", "t")).get_by_text("There is no task 't'")).to_be_visible()
    sidecar.open_task("t")
    expect(page.get_by_role("heading", level=1)).to_have_text("t")


def test_a_mailbox_is_shown_and_nothing_is_delivered(visit, sidecar):
    task = sidecar.open_task("t", **PLENTY)
    task.agent("lead").send("coder", "Fix the login form.")
    task.agent("lead").send("qa", "Test the login form.")
    task.agent("qa").receive()
    (page := visit("task", "t")).get_by_role("link", name="Mail").click()

    expect(page.locator(".letters .said")).to_have_text(["Fix the login form.", "Test the login form."])
    expect(page.locator(".letters .badge")).to_have_text(["queued", "delivered"])
    enter(page, "Mailbox", "coder")
    expect(page.locator(".letters .said")).to_have_text(["Fix the login form."])
    assert [message.deliveries for message in task.agent("coder").receive()] == [1]
