import json

import pytest
from playwright.sync_api import expect

from outrider import Client
from tests import hooks
from tests.console.steps import IN_BOTH_BROWSERS, PLEA, await_update, button, choose, loop, state
from tests.server.runtime import test_webhooks
from tests.support import PLENTY

pytestmark = [pytest.mark.integration, IN_BOTH_BROWSERS]

hook = hooks.hook


@pytest.fixture
def stuck(sidecar):
    task = sidecar.open_task("review", **PLENTY)
    task.agent("lead").send("coder", "Fix the login form.")
    loop(task)
    return task


def decide(page, action):
    choose(page, action)
    button(page, f"{action} the task").click()


def test_a_person_resumes_a_loop_from_the_keyboard_and_sees_the_task_go_on(visit, stuck):
    page = visit("tasks")

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("it => it.matches(':focus-visible') && getComputedStyle(it).outlineStyle != 'none'"):
                return
        pytest.fail(f"Tab does not reach {target}")

    for target in (page.get_by_role("link", name="Escalations 1"), page.locator("td a[href*=escalations]")):
        tab_to(target)
        page.keyboard.press("Enter")
    expect(page.locator(".quotes .said")).to_have_text([PLEA] * 3)
    expect(page.locator(".facts")).to_contain_text("in 59 min")
    tab_to(page.get_by_label("Guidance"))
    page.keyboard.type("Attach the ")
    await_update(page)
    page.keyboard.type("test run.")
    tab_to(page.get_by_role("button", name="Resume the task"))
    page.keyboard.press("Enter")

    state(page).to_have_text("running")
    assert stuck.agent("coder").receive(sender="outrider")[0].text == "Attach the test run."
    assert stuck.agent("coder").send("qa", "All 42 tests pass.").allowed
    expect(page.locator(".timeline > li").last).to_contain_text("All 42 tests pass.")
    expect(page.locator(".evidence .said")).to_have_text([PLEA] * 2)


@pytest.mark.parametrize(("action", "ending"), [("Finish", "done"), ("Cancel", "cancelled")])
def test_a_person_ends_a_task(visit, stuck, action, ending):
    decide(page := visit("escalations", "review"), action)

    state(page).to_have_text(ending)
    assert stuck.status().state == ending


def test_a_person_hands_a_task_to_another_agent_once_its_name_is_confirmed(visit, stuck):
    (page := visit("escalations", "review")).get_by_role("radio", name="Reroute").check()
    page.get_by_label("To agent").fill("senoir")
    expect(page.locator(".obstacle")).to_contain_text(
        "No agent “senoir” has been seen in this task, only coder, lead, qa"
    )
    page.get_by_label("The name is right").check()
    page.get_by_label("To agent").fill("senior")
    expect(button(page, "Reroute the task")).to_be_disabled()
    page.get_by_label("The name is right").check()
    decide(page, "Reroute")

    state(page).to_have_text("running")
    assert "has been handed to you" in stuck.agent("senior").receive()[0].text


def test_a_child_task_with_no_limits_of_its_own_is_resumed(visit, sidecar):
    child = sidecar.open_task("t", **PLENTY).child("review")
    loop(child)
    (page := visit("task", child.id)).get_by_role("link", name="Decide").click()
    decide(page, "Resume")

    state(page).to_have_text("running")


def test_one_click_resumes_a_task_with_more_of_the_limit_that_it_met(visit, sidecar):
    task = sidecar.open_task("t", max_tokens=1_000)
    task.agent("a").send("b", "A long report.", tokens=1_200)
    (page := visit("escalations", "t")).get_by_role("button", name="Resume").click()

    state(page).to_have_text("running")
    assert task.agent("a").send("b", "A long report.", tokens=1_200).allowed


def test_a_workflow_is_rerouted_but_not_into_the_rule_that_stopped_it(visit, sidecar):
    sidecar.start(id="t", payload={"total": 500})
    page = visit("escalations", "t")
    expect(page.locator(".tried")).to_contain_text("ctx.payload['total'] = 500")
    expect(page.locator(".decision")).to_contain_text("rules are tried again")
    expect(button(page, "Resume the task")).to_be_disabled()
    choose(page, "Reroute")
    page.get_by_label("To stage").select_option(label="NEW (current)")
    expect(page.locator(".obstacle")).to_contain_text("would stop it again")
    page.get_by_label("To stage").select_option("DONE")
    page.get_by_label("Merge").fill("{oops")
    page.get_by_label("Your name").press("Enter")
    expect(page.locator(".obstacle")).to_contain_text("not a JSON object")

    page.get_by_label("Merge").fill('{"id": 9007199254740993}')
    decide(page, "Reroute")
    assert sidecar.task("t").result(wait=20) == {"total": 500, "id": 9007199254740993}
    page.get_by_role("link", name="Workflow").click()
    expect(page.locator(".edge.detour text")).to_have_text("rerouted")


def test_the_webhooks_link_opens_its_escalation_one_click_from_a_decision(page, hook, serve):
    name = "<a|b> #1? 100% đội"
    with Client(serve(test_webhooks.CONFIG, flags=["--console", "127.0.0.1:0"]).address, "đội 1") as client:
        test_webhooks.suspend(client, name)
        page.goto(json.loads(hook.posts.get(timeout=20).body)["url"])
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        page.get_by_role("button", name="Resume").click()

        state(page).to_have_text("running")
        assert client.task(name).agent("coder").send("qa", "Please review.").allowed


def test_a_page_never_decides_a_newer_escalation_than_it_showed(visit, sidecar, stuck):
    expect((page := visit("escalations", "review")).get_by_role("button", name="Resume")).to_be_visible()
    sidecar.escalations()[0].resume()
    loop(stuck)

    expect(page.get_by_role("link", name="suspended again")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
