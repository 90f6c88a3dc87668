"""A Node agent and a Python agent add notes to one key, and spend one budget until it is gone.

    python examples/node_and_python/run.py

It needs Node 20 and npm, with which its first run builds the TypeScript client. The model is a stand-in.
"""

import itertools
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from outrider import BudgetExceeded, Client
from outrider_server.process import SidecarProcess

HERE = Path(__file__).resolve().parent
TYPESCRIPT_CLIENT = HERE.parents[1] / "clients/typescript"
BUDGET = 10_000


def install_client() -> None:
    if not all((TYPESCRIPT_CLIENT / part).exists() for part in ("dist", "node_modules")):
        subprocess.run(["npm", "ci"], cwd=TYPESCRIPT_CLIENT, stdout=sys.stderr, check=True)
    if not (HERE / "node_modules/outrider").exists():
        subprocess.run(["npm", "install", "--no-package-lock", "--no-audit"], cwd=HERE, stdout=sys.stderr, check=True)


def take_notes(agent) -> None:
    """The same as agent.mjs."""
    for page in itertools.count(1):
        try:
            hold = agent.reserve(tokens=500, wait=10)
        except BudgetExceeded as error:
            print(f"python stopped: {error.reason}", flush=True)
            return
        with hold:
            time.sleep(0.05)  # the model call
            hold.settle(tokens=400)
        agent.board.update("notes", lambda old, page=page: [*old, {"by": "python", "page": page}], default=[])


def main() -> None:
    install_client()
    with SidecarProcess() as process, Client(process.address) as sidecar:
        task = sidecar.open_task("survey", max_tokens=BUDGET)
        agent = task.agent("python")
        environment = {**os.environ, "OUTRIDER_ADDRESS": process.address}
        with subprocess.Popen(["node", HERE / "agent.mjs", task.id], env=environment) as node:
            for message in agent.receive(wait=30):
                print(f"{message.sender}: {message.text}", flush=True)
                message.ack()
            agent.send("node", "Go.", tokens=0)
            take_notes(agent)
        if node.returncode:
            sys.exit("The Node agent failed.")

        notes = Counter(note["by"] for note in task.board.get("notes").value)
        for line in task.cost():
            print(f"{line.agent} wrote {notes[line.agent]} notes for {line.tokens:,} tokens")
        print(f"Together they spent {task.status().tokens_spent:,} of {BUDGET:,} tokens.")
        task.finish()


if __name__ == "__main__":
    main()
