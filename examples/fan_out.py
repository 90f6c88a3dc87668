"""One request fans out into ten researchers, who between them want far more than the budget.

    python examples/fan_out.py

The model is a stand-in, so this needs no key and no network.
"""

import asyncio
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from outrider import AsyncClient, BudgetExceeded
from outrider_server.process import SidecarProcess

CONFIG = """
prices:  # for a million tokens
  large: {input: 3, output: 15}
  small: {input: 0.25, output: 1.25}
"""
TOPICS = ["pricing", "rivals", "patents", "hiring", "reviews", "supply", "law", "press", "churn", "roadmap"]
BUDGET = 200_000
PAGES = 20
PAGE_TOKENS = 4_000
LONGEST_ANSWER = 4_000


async def call_model(prompt: str) -> int:
    """Returns the tokens of the answer."""
    await asyncio.sleep(0.02)
    return random.Random(prompt).randint(300, 1_700)


async def ask(agent, model: str, prompt: str) -> None:
    # Hold the worst case, and wait if others hold the room: most of what they hold will come back.
    hold = await agent.reserve(input_tokens=PAGE_TOKENS, output_tokens=LONGEST_ANSWER, model=model, wait=30)
    async with hold:
        await hold.settle(input_tokens=PAGE_TOKENS, output_tokens=await call_model(prompt))


async def research(lead, topic: str) -> dict:
    child = await lead.child(topic, inputs={"topic": topic})
    reader, pages = child.agent("reader"), 0
    try:
        while pages < PAGES:
            await ask(reader, "small", f"Read page {pages} on {topic}.")
            pages += 1
    except BudgetExceeded as refused:
        print(f"{topic}: stopped by {refused.limit.name} after {pages} of {PAGES} pages")
    await child.finish({"topic": topic, "pages": pages})
    return await child.result()


async def main(address: str) -> None:
    async with AsyncClient(address) as sidecar:
        task = await sidecar.open_task("market-study", max_tokens=BUDGET)
        lead = task.agent("lead")
        await ask(lead, "large", "Plan the study.")
        # Room for the summary is held first. The researchers get the rest as a limit, so they never wait for it.
        async with await lead.reserve(tokens=10_000, model="large") as summary:
            spare = (await task.status()).remaining.tokens
            team = (await lead.child("research", max_tokens=spare)).agent("coordinator")
            findings = await asyncio.gather(*(research(team, topic) for topic in TOPICS))
            await team.task.finish()
            await summary.settle(input_tokens=6_000, output_tokens=await call_model(f"Sum up {findings}."))
        await task.finish(findings)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "outrider.yaml")).write_text(CONFIG)
        with SidecarProcess(config=config) as process:
            asyncio.run(main(process.address))
            for task_id in ("market-study", "market-study/research"):
                print(f"\n$ outrider cost {task_id}", flush=True)
                command = [sys.executable, "-m", "outrider_server", "cost", task_id, "--address", process.address]
                subprocess.run(command, check=True)
