"""Approvals, delays and joins are planned, and the console shows them so."""

import os
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.console.browser import with_console
from tests.console.steps import IN_BOTH_BROWSERS, PHONE, button, check_accessibility, loop, state
from tests.examples.test_release import EXAMPLE
from tests.support import PLENTY, eventually, run_cli

pytestmark = [pytest.mark.integration, IN_BOTH_BROWSERS]


def shows_no_failure(page):
    expect(page.locator("main :is(.bad, .warn)")).to_have_count(0)


def test_an_approval_and_a_delay_are_shown_apart_from_failures(visit, page, sidecar):
    task = sidecar.start("gated", id="ship", payload={"build": 9007199254740993})
    for view, selector, text in [
        (["tasks"], "tbody .dotted", "awaits approval"),
        (["task", "ship"], ".callout", "Awaits approval: Ship it?"),
        (["task", "ship", "workflow"], ".graph", "ask: Ship it?"),
    ]:
        expect(visit(*view).locator(selector)).to_contain_text(text)
        shows_no_failure(page)

    loop(sidecar.open_task("stuck", **PLENTY))
    page.set_viewport_size(PHONE)
    expect(visit("escalations").locator("[data-key=Approvals] a.name")).to_have_text(["ship"])
    expect(page.locator("[data-key='Stopped tasks'] a.name")).to_have_text(["stuck"])
    check_accessibility(page)
    page.get_by_role("link", name="ship").click()
    expect(page.locator(".payload")).to_contain_text('"build": 9007199254740993')
    expect(page.locator(".facts dd")).to_contain_text(["NEW", "in 1 d 23 h", "DONE"])
    page.get_by_label("Note").fill("The tests pass.")
    page.get_by_label("Your name").fill("day shift")
    page.keyboard.press("Enter")
    check_accessibility(page)
    assert task.status().awaits_approval
    button(page, "RESTING").click()

    expect(page.locator(".timeline")).to_contain_text("RESTING was chosen by 'day shift': The tests pass.")
    expect(page.locator(".callout")).to_contain_text("it goes on in 59 min")
    shows_no_failure(page)


def test_the_release_runs_through_a_kill_and_is_decided_from_a_phone_and_the_command_line(visit, page, tmp_path):
    page.set_viewport_size(PHONE)
    with (
        with_console(store=tmp_path / "outrider.db", config=EXAMPLE / "outrider.yaml") as sidecar,
        sidecar.client() as client,
    ):
        env = {**os.environ, "OUTRIDER_ADDRESS": sidecar.address}

        def open_on_the_phone(question):
            (asked,) = eventually(client.approvals)
            visit("escalations", asked.task.id, str(asked.id), at=sidecar, space="default")
            expect(page.locator(".cause")).to_have_text(question)
            return asked

        def press(choice):
            button(page, choice).click()
            expect(page.locator(".timeline")).to_contain_text(f"{choice} was chosen")

        def type_command(asked, choice):
            run_cli("resolve", "--escalation", str(asked.id), "--choice", choice, env=env, check=True)

        with subprocess.Popen([sys.executable, EXAMPLE / "run.py"], stdout=subprocess.PIPE, text=True, env=env) as run:
            try:
                open_on_the_phone("Build this release?")
                press("BUILDING")

                type_command(open_on_the_phone("Deploy to staging?"), "STAGING")
                expect(page.get_by_role("link", name="awaits another approval")).to_be_visible()
                expect(page.locator(".ending")).to_contain_text("STAGING was chosen")
                expect(page.locator(".choices")).to_have_count(0)

                open_on_the_phone("Has staging passed its review?")
                sidecar.stop(signal.SIGKILL)
                button(page, "REVIEWED").click()
                expect(page.get_by_role("alert")).to_contain_text("No reply has come")
                sidecar.start()
                expect(page.locator(".timeline")).to_contain_text("REVIEWED was chosen")

                type_command(open_on_the_phone("Deploy the canary?"), "CANARY")
                open_on_the_phone("Release to production?")
                press("PRODUCTION")
                printed = run.communicate(timeout=60)[0]
            finally:
                run.kill()

        assert "RELEASED {'deployed_to': ['staging', 'canary', 'production'], 'built_by': 'fast-farm'}" in printed
        page.get_by_role("link", name="Workflow").click()
        state(page).to_have_text("done")
        expect(page.locator(".edge.taken text")).to_contain_text(["fast-farm", "join: the first of 2", "wait 3 s"])
        expect(page.locator(".edge.detour")).to_have_count(0)
        shows_no_failure(page)
