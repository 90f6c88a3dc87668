"""A coder and a reviewer get stuck, and an arbiter reads the evidence and gets them finished.

    python examples/arbiter.py

The three models are stand-ins, so this needs no key and no network.
"""

import asyncio
import re
import tempfile
from collections import Counter
from pathlib import Path

from outrider import AsyncClient
from outrider_server.process import SidecarProcess

CONFIG = """
profiles:
  default: {max_turns: 8}
escalation:
  chain:
    - arbiter: judge
      allowance: {tokens: 2000, turns: 4}
      timeout: 1m
  default: cancel
"""
DRAFT = """def fetch(url):
    # {comment}
    response = http.get(url, timeout={timeout})
    response.raise_for_status()
    return response.json()"""
COMMENTS = ["Fetches a document.", "Fetches a document, as reviewed.", "Fetches one document.", "Gets a document."]


def write(attempt, guidance):
    """The coder's model takes every review to be about its comment, until it is told exactly what to change."""
    told = re.search(r"timeout=(\d+)", guidance)
    return DRAFT.format(comment=COMMENTS[attempt % len(COMMENTS)], timeout=told[1] if told else 5)


def review(draft):
    return "Approved." if "timeout=60" in draft else "Rejected: the timeout must be 60 seconds."


def advise(evidence):
    """The arbiter's model. A real one would be prompted with `str(evidence)`."""
    objections = Counter(quote.text for quote in evidence.excerpts if quote.sender == "reviewer")
    setting, value = re.search(r"the (\w+) must be (\d+)", objections.most_common(1)[0][0]).groups()
    return f"Only the comment has changed between drafts. Coder: write {setting}={value} and send it again."


async def say(agent, to, text):
    verdict = await agent.send(to, text)
    print(f"{agent.name}: {' / '.join(line.strip() for line in text.splitlines()[1:3]) or text}")
    for warning in verdict.warnings:
        print(f"  warned ({warning.reason}): {warning.message}")
    if not verdict.allowed:
        print(f"  stopped ({verdict.reason}): {verdict.refusal.message}")


async def hear(agent):
    """The next message. While the task is suspended none comes, until the arbiter's guidance does."""
    (message,) = await agent.receive(wait=60, max_messages=1)
    await message.ack()
    return message


async def code(coder):
    attempt, guidance = 0, ""
    while True:
        await say(coder, "reviewer", draft := write(attempt, guidance))
        message = await hear(coder)
        if message.text == "Approved.":
            return await coder.task.finish({"code": draft})
        attempt += 1
        guidance = message.text if message.sender == "outrider" else guidance


async def check(reviewer):
    answer = ""
    while answer != "Approved.":
        message = await hear(reviewer)
        if message.sender == "coder":
            await say(reviewer, "coder", answer := review(message.text))


async def arbitrate(sidecar):
    while True:
        for escalation in await sidecar.escalations(wait=30, arbiter="judge"):
            if escalation.reason != "ping_pong":
                await escalation.pass_on("I only settle reviews.")
                continue
            # Thinking is paid for from the arbiter's own allowance, since the task can spend nothing.
            async with await escalation.allowance_task.agent("judge").reserve(tokens=1_000) as hold:
                guidance = advise(escalation.evidence)
                await hold.settle(tokens=400)
            print(f"judge, having read {len(escalation.evidence.excerpts)} messages: {guidance}")
            await escalation.resume(guidance, turns=4)


async def main(address):
    async with AsyncClient(address) as sidecar:
        task = await sidecar.open_task("add-fetch")
        arbiter = asyncio.create_task(arbitrate(sidecar))
        await asyncio.gather(code(task.agent("coder")), check(task.agent("reviewer")))
        arbiter.cancel()
        status = await task.status()
        print(f"\nTask {task} is {status.state} after {status.spent.turns} turns:\n{(await task.result())['code']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "outrider.yaml")
        config.write_text(CONFIG)
        with SidecarProcess(config=config) as process:
            asyncio.run(main(process.address))
