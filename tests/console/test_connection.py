"""The page says when it is out of date, and recovers: from a restart, a hang and a takeover, and through a proxy."""

import json
import signal

import pytest
from playwright.sync_api import expect

from tests import hooks
from tests.console.browser import with_console
from tests.console.reverse_proxy import ReverseProxy
from tests.console.steps import enter, loop, names, sign_in, spend
from tests.server.api.team import secret
from tests.server.runtime import test_webhooks
from tests.support import PLENTY

pytestmark = pytest.mark.integration

hook = hooks.hook
PRICES = "prices: {dear: {input: 1000, output: 1000}}"


def test_a_lost_sidecar_is_said_so_and_found_again(visit, tmp_path):
    with with_console(store=tmp_path / "outrider.db") as process, process.client() as client:
        client.open_task("before")
        names(page := visit("tasks", at=process, space="default")).to_have_text(["before"])
        process.stop()
        expect(page.get_by_role("status")).to_contain_text("may be out of date")
        names(page).to_have_text(["before"])

        process.start()
        client.open_task("after")
        names(page).to_have_text(["after", "before"])
        expect(page.get_by_role("status")).to_be_empty()


def test_a_hung_sidecar_is_not_live_even_before_a_call_gives_up(visit, page):
    failed = []
    page.on("requestfailed", lambda sent: failed.append(sent))
    with with_console() as process:
        expect(pulse := visit("tasks", at=process, space="default").locator(".pulse")).to_have_text("Live")
        process.process.send_signal(signal.SIGSTOP)
        try:
            expect(pulse).to_have_text("Not answering")
            expect(page.get_by_role("status")).to_contain_text("may be out of date")
            assert not failed
        finally:
            process.process.send_signal(signal.SIGCONT)
        expect(pulse).to_have_text("Live")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
def test_a_page_rides_through_a_takeover_and_then_decides(visit, database, tmp_path, how):
    (config := tmp_path / "outrider.yaml").write_text(PRICES)
    with with_console(store=database, config=config) as owner, with_console(store=database, config=config) as other:
        with owner.client("shop") as client:
            spend(task := client.open_task("t", **PLENTY), 3)
            loop(task)
        page = visit("overview", at=other, space="shop")
        page.get_by_role("link", name="Decide").click()
        page.get_by_label("Guidance").fill("Attach the test run.")
        owner.process.send_signal(how)
        try:
            with other.client("shop") as client:
                client.open_task("after")  # answered once the space has its new owner
                client.pause("qa")
                expect(page.locator(".pauses")).to_contain_text("Agent 'qa' is paused")
                page.get_by_role("button", name="Resume the task").click()
                expect(page.locator(".heading .dotted")).to_have_text("running")
                assert client.task("t").agent("coder").receive(sender="outrider")[0].text == "Attach the test run."
            expect(page.locator(".pulse")).to_have_text("Live")
            page.get_by_role("link", name="Usage").click()
            expect(page.locator("tbody tr", has_text="shop")).to_contain_text("3.00 USD")
        finally:
            owner.process.kill()


def test_a_proxy_that_moves_to_another_sidecar_keeps_the_page_alive(page, database):
    with ReverseProxy("/ops") as proxy:
        flags = ("--console-url", proxy.url)
        with with_console(*flags, store=database) as owner, with_console(*flags, store=database) as other:
            proxy.upstream = owner.console
            with owner.client() as client:
                client.open_task("before")
            page.goto(f"{proxy.url}/#/default/tasks")
            names(page).to_have_text(["before"])
            owner.stop(signal.SIGKILL)
            expect(page.get_by_role("status")).to_contain_text("The sidecar cannot be reached")

            proxy.upstream = other.console
            with other.client() as client:
                client.open_task("after")
            names(page).to_have_text(["after", "before"])
            expect(page.get_by_role("status")).to_be_empty()


@pytest.mark.parametrize(("prefix", "keeps_host"), [("", True), ("/tools/outrider", False)], ids=["root", "prefix"])
def test_a_webhooks_link_leads_through_a_proxy_to_a_decision(page, hook, tmp_path, prefix, keeps_host):
    (tokens := tmp_path / "tokens.yaml").write_text(
        f"tokens: [{{name: ops, secret: {secret('ops')}, role: supervisor, spaces: ['*']}}]"
    )
    (config := tmp_path / "outrider.yaml").write_text(test_webhooks.CONFIG)
    missing = []
    page.on("response", lambda reply: reply.status == 404 and missing.append(reply.url))
    with (
        ReverseProxy(prefix, keeps_host) as proxy,
        with_console("--console-url", proxy.url, "--tokens", tokens, config=config) as process,
        process.client(token=secret("ops")) as client,
    ):
        proxy.upstream = process.console
        test_webhooks.suspend(client, "t")
        page.goto(json.loads(hook.posts.get(timeout=20).body)["url"])
        sign_in(page, "ops")
        page.get_by_role("button", name="Resume").click()
        expect(page.locator(".heading .dotted")).to_have_text("running")
        page.get_by_role("link", name="Tasks").first.click()
        enter(page, "Id", "t")
        names(page).to_have_text(["t"])

    assert page.url.startswith(f"{proxy.url}/#/")
    assert not missing
