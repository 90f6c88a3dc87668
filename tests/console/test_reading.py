"""A page stays readable, and stays where its reader is."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import await_update, names
from tests.support import PLENTY

pytestmark = pytest.mark.integration

OUTSIDE_THEIR_CELLS = """() => [...document.querySelectorAll("td *:not(.clipped *)")]
  .filter((it) => it.getBoundingClientRect().right > it.closest("td").getBoundingClientRect().right + 1
    || (it.scrollWidth > it.clientWidth + 1 && it.clientWidth && getComputedStyle(it).overflow === "visible"))
  .map((it) => it.outerHTML)"""


@pytest.mark.parametrize("width", [1360, 800, 360])
def test_long_labels_and_ids_stay_in_their_columns(visit, page, sidecar, width):
    task = sidecar.open_task("i" * 200, labels={"customer": "v" * 200, "n" * 100: "w"}, **PLENTY)
    task.agent("a" * 200).charge(5, model="small")
    task.agent("a" * 200).space_board.put("k" * 200, 1)
    page.set_viewport_size({"width": width, "height": 800})
    with task.agent("a" * 200).space_board.lock("k" * 200):
        for view in (["tasks"], ["board"], ["task", task.id], ["budgets"]):
            expect(visit(*view).locator("td").first).to_be_visible()
            assert page.evaluate(OUTSIDE_THEIR_CELLS) == [], view
            assert page.locator(".table").evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)"), view


def test_back_returns_to_where_the_reader_was(visit, sidecar):
    tasks = [sidecar.open_task(f"task-{number:02}", **PLENTY) for number in range(50)]
    for number in range(60):
        tasks[0].agent("sorter").send("support", f"Ticket {number} is sorted.", verdict_only=True)
    names(page := visit("tasks")).to_have_count(50)
    (last := page.get_by_role("link", name="task-00")).click()
    (first_said := page.get_by_text("Ticket 0 is sorted.")).scroll_into_view_if_needed()

    page.go_back()
    expect(last).to_be_in_viewport()
    page.go_forward()
    expect(first_said).to_be_in_viewport()


def test_a_message_that_is_being_read_stays_until_the_reader_returns_to_the_end(visit, sidecar):
    agent = sidecar.open_task("t", **PLENTY).agent("sorter")

    def sort(numbers):
        for number in numbers:
            assert agent.send("support", f"Ticket {number} is sorted.", verdict_only=True)

    sort(range(100))
    (said := (page := visit("task", "t")).get_by_text("Ticket 10 is sorted.")).scroll_into_view_if_needed()
    place = said.bounding_box()
    sort(range(100, 150))
    await_update(page)
    assert said.bounding_box() == place

    page.get_by_role("button", name="Show the newest").click()
    expect(page.get_by_text("Ticket 149 is sorted.")).to_be_in_viewport()
