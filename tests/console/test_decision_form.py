"""The form does what it shows, keeps what was typed, offers only what can work, and says what became of a decision."""

import threading

import pytest
from playwright.sync_api import expect

from tests.console.browser import with_console
from tests.console.link import Link
from tests.console.steps import (
    IN_BOTH_BROWSERS,
    PHONE,
    button,
    check_accessibility,
    choose,
    enter,
    names,
    sign_in,
    spend,
    state,
)
from tests.server.api.team import secret
from tests.support import run_cli

pytestmark = [pytest.mark.integration, IN_BOTH_BROWSERS]

CHAIN = """
agents: [coder, qa, judge-1, judge-2]
escalation:
  max_resumes: 1
  chain:
    - {arbiter: judge-1, allowance: {tokens: 50, turns: 2}}
    - {arbiter: judge-2, allowance: {tokens: 5000, turns: 2}}
"""
TOKENS = f"""
tokens:
  - {{name: boss, secret: {secret("boss")}, role: supervisor, spaces: ["*"]}}
  - {{name: judges, secret: {secret("judges")}, role: arbiter, spaces: ["*"], agents: ["judge-*"]}}
  - {{name: pair, secret: {secret("pair")}, role: arbiter, spaces: ["*"], agents: [judge-1, judge-2]}}
  - {{name: ci, secret: {secret("ci")}, role: agent, spaces: ["ci-*"], agents: [coder]}}
  - {{name: scraper, secret: {secret("scraper")}, role: monitor, spaces: ["*"]}}
"""


@pytest.fixture(scope="session")
def chained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chained")
    (folder / "tokens.yaml").write_text(TOKENS)
    (folder / "outrider.yaml").write_text(CHAIN)
    with with_console("--tokens", folder / "tokens.yaml", config=folder / "outrider.yaml") as process:
        yield process


@pytest.fixture
def boss(chained, space):
    with chained.client(space, token=secret("boss")) as client:
        yield client


def out_of_turns(client, name="t"):
    task = client.open_task(name, max_turns=0)
    task.agent("coder").send("qa", "hello")
    return task


def retype(field, text):
    """In Firefox, `fill` adds to a number that is there already."""
    field.press("ControlOrMeta+a")
    field.press("Delete")
    field.press_sequentially(text)


def alert(page):
    return expect(page.get_by_role("alert"))


def obstacle(page):
    return expect(page.locator(".obstacle"))


def actions(page):
    return expect(page.get_by_role("radiogroup", name="Action").locator("label"))


def test_each_spent_limit_is_offered_in_its_unit_beside_the_limit_that_results(visit, sidecar):
    spend(task := sidecar.open_task("t"), 3)
    task.set_limits(cost_micros=2_000_000, tokens=2_500)
    task.agent("a").send("b", "hello", tokens=0)
    cost = (page := visit("escalations", "t")).get_by_label("Add cost (USD)")
    expect(cost).to_have_accessible_description("Limit 2.00 USD → 4.00 USD")
    expect(page.get_by_label("Add tokens")).to_have_accessible_description("Limit 2,500 → 4,250")
    expect(page.locator(".cause")).to_contain_text("has used 3,000 of its 2,500 tokens; raise")
    retype(cost, "1000000")
    expect(cost).to_have_accessible_description("Limit 2.00 USD → 1,000,002.00 USD")
    retype(cost, "")
    obstacle(page).to_contain_text("It would be suspended again")
    expect(button(page, "Resume the task")).to_be_disabled()
    check_accessibility(page)

    retype(cost, "1.05")
    button(page, "Resume the task").click()
    expect(page.locator(".timeline")).to_contain_text("added 1,750 tokens, 1.05 USD")
    assert task.agent("a").send("b", "hello").allowed


def test_the_form_matches_what_it_will_do_and_keeps_what_was_typed(visit, sidecar):
    task = out_of_turns(sidecar)
    (page := visit("escalations", "t")).get_by_label("Guidance").fill("Be brief.")
    retype(page.get_by_label("Add turns"), "7")
    (link := Link(page)).stall()
    choose(page, "Cancel")
    assert page.locator(".decision button").inner_text() == "Cancel the task"
    expect(page.get_by_label("Reason")).to_have_value("Be brief.")
    link.set("sound")

    page.get_by_role("link", name="story").click()
    page.get_by_role("link", name="Decide", exact=True).click()
    expect(button(page, "Cancel the task")).to_be_visible()
    page.reload()
    choose(page, "Resume")
    expect(page.get_by_label("Add turns")).to_have_value("7")
    button(page, "Resume the task").click()
    state(page).to_have_text("running")
    assert task.agent("coder").receive(sender="outrider")[0].text == "Be brief."


@pytest.mark.parametrize("is_sent", [True, False], ids=["sent", "still typing"])
def test_the_loser_of_a_race_is_told_who_decided_what(visit, served, sidecar, space, is_sent):
    out_of_turns(sidecar)
    (page := visit("escalations", "t")).get_by_label("Guidance").fill("Be brief.")
    (link := Link(page)).stall()
    rival = ("--action", "finish", "--decided-by", "day shift", "--space", space, "--address", served.address)
    run_cli("resolve", "t", *rival, check=True)
    if is_sent:
        button(page, "Resume the task").click()
        alert(page).to_have_text("Your decision was not applied. It was already decided: finished by 'day shift'.")
    link.set("sound")

    expect(page.locator(".ending")).to_have_text("Finished by 'day shift'")
    alert(page).to_contain_text("was not applied")
    expect(page.locator(".said")).to_have_text("Be brief.")


@pytest.mark.parametrize("fault", ["loses replies", "loses requests"])
def test_a_decision_with_no_reply_is_applied_once_and_is_not_taken_for_a_lost_race(visit, sidecar, fault):
    out_of_turns(sidecar)
    retype((page := visit("escalations", "t")).get_by_label("Add turns"), "3")
    (link := Link(page)).set(fault)
    button(page, "Resume the task").click()
    alert(page).to_contain_text("may have been applied")
    link.set("sound")

    expect(page.locator(".timeline > li", has_text="added 3 turns")).to_have_count(1)
    alert(page).to_have_count(0)


def test_the_lab_goes_on_once_the_sidecar_is_back(visit):
    button(page := visit("lab"), "Step").click()
    expect(page.get_by_text("1 of 6")).to_be_visible()
    (link := Link(page)).set("down")
    button(page, "Step").click()
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    link.set("sound")

    expect(page.locator("body")).not_to_contain_text("cannot be reached")
    for _ in range(2):
        button(page, "Step").click()
    expect(page.get_by_text("2 of 6")).to_be_visible()
    alert(page).to_have_count(0)


@pytest.mark.parametrize("token", ["judges", "pair"])
def test_an_arbiter_decides_under_each_of_its_names_and_within_each_allowance(visit, chained, boss, token):
    (task := boss.open_task("t")).agent("coder").charge(100)
    task.set_limits(tokens=10)
    task.agent("coder").send("qa", "hello")
    sign_in(page := visit("escalations", "t", at=chained), token)
    expect(page.locator(".who")).to_contain_text(f"{token} (arbiter)")
    actions(page).to_have_text(["Finish", "Cancel", "Pass on"])
    expect(page.locator(".decision")).to_contain_text("more tokens than your allowance of 50")
    choose(page, "Pass on")
    button(page, "Pass it on").click()
    expect(page.locator(".timeline")).to_contain_text("passed on by arbiter 'judge-1'")

    out_of_turns(boss, "other")
    names(visit("escalations", at=chained)).to_have_text(["t", "other"])
    page.get_by_role("link", name="t", exact=True).click()
    retype(page.get_by_label("Add turns"), "3")
    obstacle(page).to_contain_text("Your allowance is 2 turns")
    retype(page.get_by_label("Add turns"), "2")
    button(page, "Resume the task").click()
    expect(page.locator(".timeline")).to_contain_text(f"resumed by arbiter 'judge-2' with token '{token}'")


def test_only_listed_agents_are_offered_and_no_resume_when_none_is_left(visit, page, chained, boss):
    task = out_of_turns(boss)
    page.set_viewport_size(PHONE)
    sign_in(visit("escalations", "t", at=chained), "boss")
    choose(page, "Reroute")
    expect(page.locator("select option")).to_have_text(["Choose an agent", "coder", "judge-1", "judge-2", "qa"])
    page.get_by_label("To agent").select_option("qa")
    check_accessibility(page)
    button(page, "Reroute the task").click()
    state(page).to_have_text("running")

    for text in ("One more.", "And another."):
        task.agent("coder").send("qa", text)
    actions(visit("escalations", "t", at=chained)).to_have_text(["Finish", "Cancel", "Pass on"])
    expect(button(page, "Decide")).to_be_disabled()


def test_a_token_is_offered_only_what_it_may_use(page, chained):
    with chained.client("ci-1", token=secret("boss")) as boss:
        out_of_turns(boss)
        boss.pause("qa")
    page.goto(chained.console)
    sign_in(page, "ci")
    enter(page, "Its name", "ci-1")
    expect(page.locator("#bar nav a")).to_have_text(["Tasks", "Budgets", "Board"])
    page.get_by_role("link", name="t", exact=True).click()
    page.get_by_role("link", name="Limits").click()
    expect(page.get_by_text("Only a supervisor’s token")).to_be_visible()
    expect(page.locator("main :is(button, .button)")).to_have_count(0)

    button(page, "Sign out").click()
    page.goto(chained.console)
    sign_in(page, "scraper")
    expect(page.locator("#bar nav a")).to_have_text(["Overview", "Usage", "Spaces"])
    expect(page.locator("tbody")).to_contain_text("ci-1")
    expect(page.locator("tbody a[href]")).to_have_count(0)


def test_failed_branches_are_mended_or_skipped_and_the_finished_one_is_kept(visit, sidecar):
    read, all_are_out = [], threading.Barrier(3)

    @sidecar.worker("reader", concurrency=3)
    def reader(step):
        if step.item != 2:
            all_are_out.wait(20)  # the first failure would stop the others from being claimed
        read.append(step.item)
        return step.done(step.item + 10)

    task = sidecar.start("pages", id="t", payload={"pages": [1, "two", "three"]})
    threading.Thread(target=sidecar.run_workers, daemon=True).start()
    choose((page := visit("escalations", "t")).get_by_role("radiogroup", name="Branch 1"), "Mend")
    choose(page.get_by_role("radiogroup", name="Branch 2"), "Skip")
    expect(item := page.get_by_label("New item for branch 1")).to_have_value('"two"')
    item.fill("")
    obstacle(page).to_contain_text("not JSON")
    item.fill("2")
    check_accessibility(page)
    button(page, "Resume the task").click()

    assert task.result(wait=20)["read"] == [11, 12, None]
    assert read.count(1) == 1
    sidecar.drain()
