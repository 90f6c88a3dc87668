"""What a box shows is what is applied, and an address that cannot be applied says why."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.console.steps import enter, loop, names
from tests.support import PLENTY

pytestmark = pytest.mark.integration


def test_text_in_a_box_is_applied_or_is_marked_as_not_applied(visit, sidecar, space):
    loop(sidecar.open_task("stuck", labels={"team": "web"}, **PLENTY))
    sidecar.open_task("other")
    (page := visit("escalations", space="another")).get_by_label("Space", exact=True).fill(space)
    expect(hint := page.get_by_text("Press Enter to apply").locator("visible=true")).to_have_count(1)
    page.get_by_role("heading", level=1).click()
    names(page).to_have_text(["stuck"])
    expect(hint).to_have_count(0)

    names(visit("tasks")).to_have_text(["other", "stuck"])
    (labels := page.get_by_label("Labels")).fill("team=web")
    page.evaluate("location.hash += '?state=running'")
    names(page).to_have_text(["other"])
    expect(hint).to_have_count(1)
    labels.blur()
    expect(page.get_by_text("No task matches")).to_be_visible()
    page.go_back()
    expect(labels).to_have_value("")


def test_labels_may_be_spaced_out_and_a_search_that_finds_nothing_says_why(visit, sidecar):
    sidecar.open_task("web-1", labels={"team": "web"})
    sidecar.open_task("data-1", labels={"team": "data"})
    enter(page := visit("tasks"), "Labels", " team = web ")
    names(page).to_have_text(["web-1"])

    enter(page, "Labels", "team")
    expect(page.get_by_role("alert")).to_contain_text("NAME=VALUE")
    enter(page, "Labels", "team=Web")
    expect(page.locator(".empty")).to_contain_text("the label team=Web")


@pytest.mark.parametrize("value", ["eu,us", " eu", "eu,team=web", '"eu"'])
def test_a_labels_chip_finds_exactly_that_label(visit, sidecar, value):
    sidecar.open_task("odd", labels={"regions": value})
    sidecar.open_task("plain", labels={"regions": "eu", "team": "web"})
    (page := visit("tasks")).locator("tr", has_text="odd").locator(".chip").click()

    names(page).to_have_text(["odd"])


def test_tasks_are_found_by_id_and_by_time(visit, sidecar):
    sidecar.open_task("invoice-17").child("check")
    between = datetime.now(UTC).isoformat()
    sidecar.open_task("refund-17")
    enter(page := visit("tasks"), "Id", "voice")
    names(page).to_have_text(["invoice-17"])
    enter(page, "Id", "invoice-17/ch")
    names(page).to_have_text(["invoice-17/check"])

    enter(visit("tasks"), "Since", between)
    names(page).to_have_text(["refund-17"])
    names(visit("tasks", query=f"?since=1h&until={between.replace('+00:00', 'Z')}")).to_have_text(["invoice-17"])
    enter(page, "Until", "last week")
    expect(page.get_by_role("alert")).to_contain_text("“last week” is not a time")


def test_a_bad_address_is_explained_and_can_be_mended(visit, page, sidecar):
    sidecar.open_task("t").child("c")
    for segments, query in (
        (["tasks"], "state=asleep"),
        (["tasks"], "page=7.x"),
        (["task", "t"], "before=-1"),
        (["task", "t"], f"tree={10**30}"),
        (["board"], "key=k&older=1.5"),
        (["escalations"], "after=soon"),
        (["task", "t", "mail"], f"offset={2**32}"),
    ):
        name = query.split("&")[-1].split("=")[0]
        expect(visit(*segments, query=f"?{query}").locator(".empty")).to_contain_text(f"cannot be its “{name}”")
    page.get_by_role("link", name="Open the page without it").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("t")

    for segments in (["nope"], ["task"], ["task", "t", "nope"]):
        expect(visit(*segments).locator(".empty")).to_contain_text("There is no such page")


def test_an_unknown_space_is_warned_of_until_it_is_written_to(visit, sidecar, space):
    expect(warning := visit("escalations").get_by_text(f"There is no space “{space}”")).to_be_visible()
    sidecar.open_task("t")
    expect(warning).to_have_count(0)


def test_a_space_may_have_the_name_of_a_page(page, served):
    for space, address in (("usage", "usage"), ("overview", "overview/tasks")):
        with served.client(space) as client:
            client.open_task(f"in-{space}")
        page.goto(f"{served.console}/#/{address}")
        names(page).to_have_text([f"in-{space}"])
