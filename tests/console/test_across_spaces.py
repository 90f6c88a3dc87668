"""The overview, the usage and the list of spaces."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.console.browser import with_console
from tests.console.conftest import CONFIG
from tests.console.steps import enter, loop, sign_in, spend
from tests.support import PLENTY

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    (config := tmp_path_factory.mktemp("company") / "outrider.yaml").write_text(CONFIG)
    with with_console(config=config) as process, process.client("edge") as edge, process.client("shop") as shop:
        loop(edge.open_task("review", **PLENTY))
        edge.start(id="invoice", payload={"total": 1})
        spend(edge.open_task("crawl", labels={"team": "data"}, max_cost_micros=10_000_000, **PLENTY), 9)
        spend(report := shop.open_task("report", labels={"team": "web", "customer": "acme"}, **PLENTY), 45)
        report.agent("clerk").charge(input_tokens=1_000_000, model="small")
        shop.pause("mailer", note="a bad deploy")
        yield process


def rows(page):
    return expect(page.locator("tbody tr"))


@pytest.mark.parametrize("address", ["", "/#/overview"], ids=["first page", "an alert's link"])
def test_the_overview_lists_what_needs_a_person_in_every_space(page, company, address):
    page.goto(company.console + address)

    rows(page).to_contain_text(
        [
            re.compile(pattern)
            for pattern in (
                "escalation.*edge.*review",
                "no worker.*edge.*1 step queued for 'clerk'",
                "budget.*edge.*1.00 USD of 10.00 USD are left",
                "budget.*shop.*'customer=acme' has used 46.00 USD",
                "pause.*shop.*a bad deploy",
            )
        ]
    )


@pytest.mark.parametrize(
    ("link", "leads_to"),
    [("Decide", "Resume the task"), ("Change limits", "Set the limits"), ("See pauses", "Unpause")],
)
def test_each_concern_is_one_click_from_its_remedy(page, company, link, leads_to):
    page.goto(company.console)
    page.get_by_role("link", name=link).click()
    expect(page.get_by_role("button", name=leads_to)).to_be_visible()


def test_usage_is_grouped_charted_and_bounded_in_time(page, company):
    page.goto(company.console)
    page.get_by_role("link", name="Usage").click()
    expect(page.locator("tbody td:first-child")).to_have_text(["shop", "edge"])
    enter(page, "Group by", "label:team, model")

    rows(page).to_contain_text(
        [re.compile(row) for row in ("webdear.*45.00 USD", "datadear.*9.00 USD", "websmall.*1.00 USD")]
    )
    expect(page.locator(".legend li")).to_contain_text(["web · dear", "data · dear", "web · small"])
    heights = page.locator(".days rect").evaluate_all("all => all.map(it => it.height.baseVal.value)")
    assert heights[0] == pytest.approx(5 * heights[1], rel=0.02)

    enter(page, "Group by", "day")
    rows(page).to_have_text([re.compile(f"^{datetime.now(UTC):%Y-%m}.*55.00 USD$")])
    page.get_by_role("link", name="Agent").click()
    rows(page).to_contain_text(["worker", "clerk"])
    enter(page, "Until", "2d")
    expect(page.get_by_text("Nothing was spent")).to_be_visible()
    enter(page, "Group by", "team")
    expect(page.get_by_role("alert")).to_contain_text("label:NAME")


def test_the_spaces_are_listed_and_looking_adds_none(visit, page, company):
    expect(visit("tasks", at=company, space="typo").get_by_text("There is no space “typo”")).to_be_visible()
    page.get_by_role("link", name="Spaces").first.click()

    expect(page.locator("tbody a.name")).to_have_text(["default", "edge", "shop"])
    page.locator("tr", has_text="shop").get_by_role("link", name="Budgets").click()
    expect(page.locator("tbody tr", has_text="acme").locator(".left")).to_have_text("4.00 USD")


def test_a_monitor_starts_at_the_overview_and_an_agent_is_not_offered_it(page, guarded):
    page.goto(guarded.console)
    sign_in(page, "scraper")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")

    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{guarded.console}/#/team-1/tasks")
    sign_in(page, "coder")
    expect(page.get_by_role("heading", level=1)).to_have_text("Tasks")
    expect(page.get_by_role("link", name="Overview")).to_have_count(0)
