"""Every stop leads to its evidence."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import PLEA, loop, names
from tests.support import PLENTY

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("shadow", [False, True], ids=["resumed", "in shadow mode"])
def test_a_stop_links_to_its_evidence_after_the_task_has_gone_on(visit, sidecar, shadow):
    coder = sidecar.open_task("t", shadow=shadow, **PLENTY).agent("coder")
    for _ in range(3):
        coder.send("qa", PLEA)
    for escalation in sidecar.escalations():
        escalation.resume()
    for number in range(120):
        assert coder.send("qa", f"Ticket {number} is sorted.", verdict_only=True)

    (page := visit("tasks")).get_by_role("link", name="repeat").click()
    expect(page.locator(".quotes .said")).to_have_text([PLEA] * 3)
    page.get_by_role("link", name="See it in the timeline").first.click()
    expect(page.locator(".evidence .said")).to_have_text([PLEA] * (3 if shadow else 2))


def test_a_childs_loop_is_in_its_roots_stops_and_in_the_suspended_filter(visit, sidecar):
    sidecar.open_task("calm")
    loop(sidecar.open_task("t", **PLENTY).child("a").child("review"))

    names(page := visit("tasks", query="?state=suspended")).to_have_text(["t"])
    expect(page.locator("tbody")).to_contain_text("1 suspended below")
    visit("task", "t", query="?show=stops")
    expect(page.locator(".quotes .said")).to_have_text([PLEA] * 3)
    page.locator(".callout").get_by_role("link", name="t/a/review").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
