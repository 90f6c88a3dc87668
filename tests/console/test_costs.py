import re

import pytest
from playwright.sync_api import expect

from tests.console.steps import spend
from tests.support import PLENTY

pytestmark = pytest.mark.integration


def test_whoever_spent_most_money_comes_first_and_the_rest_can_be_opened(visit, sidecar):
    task = sidecar.open_task("t", **PLENTY)
    for number in range(11):
        task.agent(f"cheap-{number:02}").charge(input_tokens=100_000 - number, model="small")
    spend(task.child("research").child("deep"), 34.5, agent="costly")
    agents = (page := visit("task", "t")).locator(".shares", has_text="Agent")

    expect(agents.locator("tbody tr").first).to_have_text(re.compile(r"^costly.*34\.50 USD$"))
    expect(agents.locator(".meter span").first).to_have_attribute("style", re.compile(r"width: 96\.9%"))
    agents.get_by_role("link", name="4 others").click()
    expect(agents.locator("tbody tr")).to_have_count(12)
    expect(page.locator(".shares", has_text="Child").locator("tbody tr")).to_have_text(
        [re.compile(r"^research.*34\.50 USD$"), re.compile(r"^\(this task itself\).*1\.10 USD$")]
    )
    expect(page.locator(".tree > li > div")).to_contain_text("35.60 USD")


def test_estimated_and_overrun_money_is_shown(visit, sidecar):
    agent = sidecar.open_task("t", **PLENTY).agent("a")
    agent.reserve(input_tokens=1_000, model="dear").settle(input_tokens=3_000, model="dear")
    agent.reserve(input_tokens=500, model="dear").settle(input_tokens=500, model="dear", estimated=True)

    row = visit("task", "t").locator(".shares", has_text="Agent").locator("tbody tr")
    expect(row).to_contain_text("0.50 USD estimated")
    expect(row).to_contain_text("2.00 USD overrun")


@pytest.mark.parametrize("own", [{}, {"max_tokens": 50_000}], ids=["no limit", "a looser limit"])
def test_a_child_names_the_limit_above_it_that_binds_it(visit, sidecar, own):
    root = sidecar.open_task("t", max_tokens=10_000)
    root.agent("lead").charge(1_000)
    root.child("a").child("b", **own).agent("reader").charge(3_000)
    page = visit("task", "t/a/b")

    expect(page.locator("figcaption")).to_contain_text("6,000 left under task t")
    expect(page.locator(".totals > div").first).to_contain_text("6,000 left under task t")


def test_a_limit_is_raised_and_lowered_in_whole_units(visit, sidecar):
    task = sidecar.open_task("t", max_cost_micros=5_000_000, max_tokens=10**6)
    spend(task, 1)
    (page := visit("task", "t")).get_by_role("link", name="Limits").click()
    expect(cost := page.get_by_label("Cost (USD)")).to_have_value("5")
    cost.fill("12.345678")
    page.get_by_role("button", name="Set the limits").click()
    expect(page.locator(".totals")).to_contain_text("of 12.35 USD")
    assert task.status().limits.cost_micros == 12_345_678

    cost.fill("2.01")
    task.set_limits(tokens=2 * 10**6)  # by someone else, so the form must not put it back
    page.get_by_role("button", name="Set the limits").click()
    expect(page.locator(".totals")).to_contain_text("of 2.01 USD")
    assert (task.status().limits.cost_micros, task.status().limits.tokens) == (2_010_000, 2 * 10**6)
    expect(visit("task", "t", query="?chart=cost_micros").locator(".chart title")).to_have_text(
        [re.compile(f": {left} USD$") for left in ("5.00", "4.00", "11.35", "1.01")]
    )


def test_a_limit_of_money_that_was_met_is_shown_and_raised_in_whole_units(visit, sidecar):
    task = sidecar.open_task("t", max_cost_micros=2_000_000, **PLENTY)
    task.agent("a").reserve(1, model="dear").settle(input_tokens=2_500, model="dear")
    assert not task.agent("a").send("b", "More.").allowed
    page = visit("escalations", "t")

    expect(page.locator(".limit")).to_have_text("max_cost is 2.00 USD · 2.50 USD used")
    page.get_by_label("Add cost (USD)").fill("1.5")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".totals")).to_contain_text("2.50 USD of 3.50 USD")


def test_the_budgets_of_a_space_and_its_labels_say_what_is_left(visit, served, space):
    with served.client(f"capped-{space}") as client:
        spend(client.open_task("t", labels={"customer": "acme"}, **PLENTY), 42)
        client.open_task("idle", labels={"customer": "acme"}, profile="unlimited")
    page = visit("budgets", space=f"capped-{space}")

    expect(page.locator("tbody td:first-child")).to_contain_text(["whole space", "customer=acme", "customer=initech"])
    expect(page.locator("tbody .left")).to_have_text(["58.00 USD", "8.00 USD", "900.00 USD"])
    expect(page.locator("main")).to_contain_text("counts within one space")
    expect(visit("task", "idle", space=f"capped-{space}").locator(".totals")).to_contain_text(
        "8.00 USD left under the budget of customer=acme"
    )
