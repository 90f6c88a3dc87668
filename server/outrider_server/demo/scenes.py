"""The script. It says what each agent tries; what is shown under each heading is what the sidecar replied."""

import json
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from outrider import Client
from outrider_server.demo import exhibits
from outrider_server.demo.stage import AgentProcess, Screen
from outrider_server.process import SidecarProcess

CONFIG = """
workflows:
  changes:
    start: REPORTED
    terminal: [MERGED]
    stages:
      REPORTED:
        - {target: coder, next: PATCHED}
      PATCHED:
        - {condition: "'auth.py' in ctx.payload['files']", target: auditor, next: MERGED}
        - {target: reviewer, next: MERGED}
  refunds:
    start: REQUESTED
    terminal: [PAID, DECLINED]
    stages:
      REQUESTED:
        - {id: empty, condition: "ctx.payload['amount'] <= 0", goto: DECLINED}
        - {id: check, target: checker, next: CHECKED}
      CHECKED:
        - {id: risky, condition: "ctx.payload['risk'] > 0.8", escalate: true}
        - {id: large, condition: "ctx.payload['amount'] > 500", target: approver, next: [APPROVED, DECLINED]}
        - {id: small, goto: APPROVED}
      APPROVED:
        - {id: pay, target: payer, next: PAID}
prices:
  large: {input: 3, output: 15}
  small: {input: 0.25, output: 1.25}
escalation:
  chain: [{timeout: 1h}]
"""


class Team(NamedTuple):
    coder: AgentProcess
    reviewer: AgentProcess
    auditor: AgentProcess

    def together(self, action: str, *arguments: object) -> None:
        for agent in self:
            agent.cue(action, *arguments)
        for agent in self:
            agent.listen()


def play(with_console: bool) -> None:
    screen = Screen()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outrider-demo-")))
        config = folder / "outrider.yaml"
        config.write_text(CONFIG)
        console = f"127.0.0.1:{_free_port()}" if with_console else None
        flags = ["--console", console] if console else []
        server = stack.enter_context(SidecarProcess(folder / "outrider.db", config, flags=flags))
        team = Team(*(stack.enter_context(AgentProcess(name, server.address, screen)) for name in Team._fields))
        sidecar = stack.enter_context(Client(server.address, timeout=10))
        screen.heading("One sidecar and three scripted agents, each a process")
        screen.line("sidecar", f"pid {server.process.pid}, listening on {server.address}")
        for agent in team:
            screen.line(agent.name, f"pid {agent.pid}")
        for scene in (write_conflict, budget_stop, loop_stop, routed_hand_off):
            scene(sidecar, team, screen)
        if console:
            exhibits.arrange(sidecar)
            stack.enter_context(exhibits.refund_workers(server.address))
            screen.heading(f"The console is at http://{console}, with three tasks that await you. Ctrl-C ends it.")
            exhibits.keep_working(sidecar)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def write_conflict(sidecar: Client, team: Team, screen: Screen) -> None:
    screen.heading("1. A write conflict: two agents edit one plan, and neither edit is lost")
    team.together("join", sidecar.open_task("plan-fix", inputs={"plan": ["reproduce"]}).id)
    team.coder.do("read", "plan")
    team.reviewer.do("read", "plan")
    team.coder.do("append", "patch")
    team.reviewer.do("append", "add a test")
    team.reviewer.do("read", "plan")
    team.reviewer.do("append", "add a test")


def budget_stop(sidecar: Client, team: Team, screen: Screen) -> None:
    screen.heading("2. A budget stop: three agents each ask for 400 of 1,000 tokens at once")
    task = sidecar.open_task("research", max_tokens=1_000)
    team.together("join", task.id)
    team.together("reserve", 400)
    team.together("settle", 380)
    team.coder.do("reserve", 400)
    status = task.status()
    screen.line("sidecar", f"task {status.id} has spent {status.tokens_spent:,} of {status.limits.tokens:,} tokens")


def loop_stop(sidecar: Client, team: Team, screen: Screen) -> None:
    screen.heading("3. A loop stop: two agents go round in circles until an arbiter steps in")
    task = sidecar.open_task("review", max_turns=50)
    team.together("join", task.id)
    lines = [
        (team.coder, team.reviewer, "The login fix is ready, please approve it."),
        (team.reviewer, team.coder, "I cannot approve it without a passing test run."),
    ]
    for speaker, listener, text in lines * 10:
        speaker.do("send", listener.name, text)
        if task.status().state != "running":
            break
        listener.do("receive")
    for escalation in sidecar.escalations():
        status = task.status()
        screen.line("sidecar", f"task {status.id} is {status.state} after {status.spent.turns} turns")
        escalation.resume(guidance="Run the tests, and attach their output.")
        screen.line("arbiter", f"resolves the {escalation.reason}; task {status.id} is {task.status().state}")
    team.coder.do("receive")


def routed_hand_off(sidecar: Client, team: Team, screen: Screen) -> None:
    screen.heading("4. A routed hand-off: a patch that touches auth.py goes to the auditor, not the reviewer")
    task = sidecar.start("changes", id="fix-login", payload={"bug": "login fails"})
    team.coder.do("work", {"files": ["auth.py"]})
    team.auditor.do("work", {"approved": True})
    for entry in task.trace():
        screen.line("trace", f"{entry.kind}: {entry.text}")
    result = json.dumps(task.result(wait=5))
    screen.line("sidecar", f"task {task.id} is {task.status().state}, with {result}")
