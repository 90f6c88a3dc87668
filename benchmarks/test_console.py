"""What an open console costs the agents, in a space of 10,000 tasks and a task of 5,000 messages.

The agents run flat out beside a real Chromium on the same machine. It has a tab for each page, and a hidden tab asks
nothing. One tab at a time is shown for a turn, which is compared with the turns before and after it, when none is.
"""

import asyncio
import os
import statistics
import time
from dataclasses import dataclass, field

import pytest
import uvloop
from playwright.async_api import Page, async_playwright

from outrider import AsyncClient
from tests.console.browser import CHROMIUM, FLAGS, crowd, with_console
from tests.support import PLENTY

AGENTS = 64
SECONDS = float(os.environ.get("BENCH_CONSOLE_SECONDS", "68"))  # in all, with the setting up
TURN_SECONDS = 1.0
PAGES = {
    "the task list": ("tasks", "tbody tr"),
    "a search through every task": ("tasks?label=n%3D0", "tbody tr"),
    "the task of 5,000 messages": ("task/long", ".timeline"),
}
HIDE = "() => Object.defineProperty(document, 'hidden', {configurable: true, get: () => true}) && null"
# A page reads `hidden` before each update. So a turn holds whole updates, each with all of the rest that follows it.
SHOW = """(seconds) => new Promise((resolve) => {
  const end = performance.now() + 1000 * seconds;
  let updates = 0;
  const get = () => (performance.now() < end ? !++updates : (resolve(updates), true));
  Object.defineProperty(document, "hidden", {configurable: true, get});
  document.dispatchEvent(new Event("visibilitychange"));
})"""


@dataclass
class Tab:
    name: str
    page: Page
    ratios: list = field(default_factory=list)
    seconds: float = 0
    updates: int = 0


class Team:
    def __init__(self, task):
        self._calls = 0
        self._running = asyncio.gather(*(self._work(task.agent(f"agent-{number}")) for number in range(AGENTS)))

    async def _work(self, agent):
        while self._running:
            await (await agent.reserve(tokens=8)).settle(tokens=6)
            await agent.board.put(agent.name, self._calls, overwrite=True)
            self._calls += 3

    async def during(self, turn):
        """The calls a second, the seconds, and what the turn returned."""
        calls, began = self._calls, time.perf_counter()
        result = await turn
        seconds = time.perf_counter() - began
        return (self._calls - calls) / seconds, seconds, result

    async def alone(self):
        return (await self.during(asyncio.sleep(TURN_SECONDS)))[0]

    async def stop(self):
        running, self._running = self._running, None
        await running


async def open_tab(browser, console, name):
    view, selector = PAGES[name]
    page = await browser.new_page()
    await page.goto(f"{console}/#/default/{view}")
    await page.wait_for_selector(selector)
    await page.evaluate(HIDE)
    return Tab(name, page)


async def measure(sidecar):
    end = time.perf_counter() + SECONDS
    await crowd(sidecar.address, messages=5_000)
    async with AsyncClient(sidecar.address) as client, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        tabs = [await open_tab(browser, sidecar.console, name) for name in PAGES]
        team = Team(await client.open_task("busy", **PLENTY))
        await team.alone()  # to warm up
        alone = [await team.alone()]
        while time.perf_counter() < end or not all(tab.ratios for tab in tabs):
            tab = min(tabs, key=lambda tab: tab.seconds)
            rate, seconds, updates = await team.during(tab.page.evaluate(SHOW, TURN_SECONDS))
            alone.append(await team.alone())
            tab.ratios.append(rate / statistics.mean(alone[-2:]))
            tab.seconds += seconds
            tab.updates += updates
        await team.stop()
        for tab in tabs:
            assert not await tab.page.get_by_role("status").inner_text()  # no update failed
    return alone, tabs


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_throughput_while_a_page_is_open(tmp_path, figure):
    with with_console(store=tmp_path / "outrider.db") as sidecar:
        alone, tabs = uvloop.run(measure(sidecar))
    spread = f"{min(alone):,.0f} to {max(alone):,.0f}"
    figure(f"Calls by {AGENTS} agents, with no page shown", f"{statistics.median(alone):,.0f}/s ({spread})")
    for tab in tabs:
        change = statistics.median(tab.ratios) - 1
        turns = f"{min(tab.ratios) - 1:+.0%} to {max(tab.ratios) - 1:+.0%} in {len(tab.ratios)} turns"
        measured = f"{change:+.1%} ({turns}), updating every {tab.seconds / tab.updates:.1f} s"
        figure(f"  showing {tab.name}", measured, "a drop under 10%", change > -0.1)
