"""What an open console costs the agents, in a space of 10,000 tasks and a task of 5,000 messages.

The agents run flat out while a real Chromium, on the same machine, shows one page after another, and then none.
"""

import os

import pytest
import uvloop
from playwright.async_api import async_playwright

from benchmarks.versus.race import ROUNDS, Result, drive
from outrider import AsyncClient
from tests.console.browser import CHROMIUM, FLAGS, crowd, with_console
from tests.support import PLENTY

AGENTS = 64
# Longer than a page's longest rest, so that no turn falls between two updates.
SECONDS = float(os.environ.get("BENCH_CONSOLE_SECONDS", "12"))
CLOSED = "no console"
PAGES = {
    CLOSED: None,
    "the task list": "tasks",
    "a search through every task": "tasks?label=n%3D0",
    "the task of 5,000 messages": "task/long",
}
UPDATES = "performance.getEntriesByType('resource').filter(it => it.name.endsWith('/ListEscalations')).length"


def new_agent(task, number):
    agent = task.agent(f"agent-{number}")

    async def step():
        await (await agent.reserve(tokens=8)).settle(tokens=6)
        await agent.board.put(agent.name, number, overwrite=True)

    return step


async def measure(sidecar):
    await crowd(sidecar.address, messages=5_000)
    results, updates = {name: Result(name) for name in PAGES}, dict.fromkeys(PAGES, 0)
    async with AsyncClient(sidecar.address) as client, async_playwright() as playwright:
        task = await client.open_task("busy", **PLENTY)
        agents = [new_agent(task, number) for number in range(AGENTS)]
        page = await (await playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)).new_page()
        names = list(PAGES)
        for turn in range(ROUNDS):
            for name in names if turn % 2 else reversed(names):  # so that a drift favours neither side
                await page.goto("about:blank")
                if PAGES[name]:
                    await page.goto(f"{sidecar.console}/#/default/{PAGES[name]}")
                    await page.wait_for_selector("tbody tr")
                await drive(agents, 1)
                before = await page.evaluate(UPDATES)
                results[name].rates.append(3 * (await drive(agents, SECONDS))[0])
                updates[name] += await page.evaluate(UPDATES) - before
    return results, updates


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_throughput_while_a_page_is_open(tmp_path, figure):
    with with_console(store=tmp_path / "outrider.db") as sidecar:
        results, updates = uvloop.run(measure(sidecar))
    closed = results.pop(CLOSED)
    spread = f"{min(closed.rates):,.0f} to {max(closed.rates):,.0f}"
    figure(f"Calls by {AGENTS} agents, with no console open", f"{closed.rate:,.0f}/s ({spread})")
    for name, result in results.items():
        assert updates[name] >= ROUNDS
        change, every = result.times(closed) - 1, ROUNDS * SECONDS / updates[name]
        figure(f"  showing {name}", f"{change:+.1%}, updating every {every:.1f} s", "a drop under 10%", change > -0.1)
