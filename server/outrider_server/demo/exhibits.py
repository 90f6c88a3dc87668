"""What `demo --console` leaves to look at: tasks that await a decision, a knot of locks, and work that goes on."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator

from outrider import Client, OutriderError, Refused
from outrider._sync.task import Task
from outrider._sync.worker import Done, Step

_BEAT_SECONDS = 0.15
_TICK_SECONDS = 3.0
_DAY = 86_400.0

_OBJECTION = "I cannot approve this: test_refund_rounding still fails."
_PLEA = "The rounding fix is ready, please approve it."
_LAST_WORDS = {
    "fix-rounding": ("coder", "reviewer", "I now round the total and not each line. All 42 tests pass."),
    "market-study": ("writer", "lead", "Here is the summary of the three regions."),
}


def arrange(sidecar: Client) -> None:
    _refunds(sidecar)
    _market_study(sidecar)
    _knot(sidecar)
    _stuck_review(sidecar)


def _think(task: Task, agent: str, model: str, tokens: int) -> None:
    time.sleep(_BEAT_SECONDS)
    task.agent(agent).charge(input_tokens=tokens, output_tokens=tokens // 6, model=model)


def _stuck_review(sidecar: Client) -> None:
    labels = {"team": "payments"}
    task = sidecar.open_task("fix-rounding", max_tokens=60_000, max_turns=30, max_cost_micros=500_000, labels=labels)
    coder, reviewer = task.agent("coder"), task.agent("reviewer")
    _think(task, "lead", "large", 2_400)
    task.agent("lead").send("coder", "Refunds are a cent short on some orders. Find out why, and fix it.")
    for name, agent, tokens in (("reproduce", "tester", 5_200), ("search-history", "reader", 7_900)):
        _think(child := coder.child(name), agent, "small", tokens)
        child.finish()
    plan = coder.board.put("plan", {"cause": "unknown", "steps": ["reproduce"]})
    coder.tool_call("run_tests", {"path": "tests/refunds"})
    coder.tool_result("run_tests", "1 failed, 41 passed: test_refund_rounding expected 10.01, got 10.00")
    coder.board.put("plan", {"cause": "rounds each line", "steps": ["reproduce", "patch"]}, if_version=plan.version)
    for speaker, listener, text in itertools.cycle([(coder, reviewer, _PLEA), (reviewer, coder, _OBJECTION)]):
        _think(task, speaker.name, "large", 3_600)
        if not speaker.send(listener.name, text).allowed:
            return


def _market_study(sidecar: Client) -> None:
    task = sidecar.open_task("market-study", max_tokens=30_000, max_turns=40, labels={"team": "research"})
    lead = task.agent("lead")
    for region, tokens in (("europe", 9_000), ("asia", 11_400), ("americas", 5_100)):
        child = lead.child(region)
        for source in ("filings", "news"):
            _think(leaf := child.child(source), "reader", "small", tokens // 2)
            leaf.finish()
    lead.send("writer", "The three regional surveys are in. Draft the summary.", tokens=1_200)


def _refunds(sidecar: Client) -> None:
    def checker(step: Step) -> Done:
        step.charge(input_tokens=1_800, output_tokens=200, model="small")
        sidecar.drain()
        return step.done({"risk": step.payload["orders"] / 10})

    def payer(step: Step) -> Done:
        sidecar.drain()
        return step.done()

    for name, amount, orders, handlers in (("refund-311", 40, 2, (checker, payer)), ("refund-312", 940, 9, (checker,))):
        sidecar.start("refunds", id=name, payload={"amount": amount, "orders": orders}, labels={"team": "payments"})
        for handler in handlers:
            sidecar.worker(handler.__name__)(handler)
            sidecar.run_workers()


def _knot(sidecar: Client) -> None:
    """Three agents each hold a lock, and two wait for the next one's. The third's wait would close the cycle."""
    task = sidecar.open_task("release", labels={"team": "platform"})
    keys = {"builder": "artifacts", "tester": "staging", "deployer": "changelog"}
    agents = {name: task.agent(name) for name in keys}
    for step, agent in enumerate(agents.values(), start=1):
        state = {"version": "2.4.0", "signed_off": list(agents)[:step], "ready": step == len(agents)}
        agent.space_board.put("release", state, overwrite=True)
        agent.space_board.lock(keys[agent.name], ttl=_DAY).__enter__()
    agents["deployer"].space_board.put("freeze", {"until": "Monday", "except": ["security"]})

    def wait_for(name: str, holder: str) -> None:
        with contextlib.suppress(OutriderError), agents[name].space_board.lock(keys[holder], wait=_DAY):
            pass

    for waiter in (("builder", "tester"), ("tester", "deployer")):
        threading.Thread(target=wait_for, args=waiter, daemon=True).start()
    while sum(len(lock.waiters) for lock in sidecar.board.locks()) < 2:
        time.sleep(_BEAT_SECONDS)
    wait_for("deployer", "builder")
    _think(task, "deployer", "small", 1_500)
    agents["deployer"].send("builder", "My wait for artifacts was refused: it would deadlock the three of us.")


def _carry_on(sidecar: Client) -> None:
    """Finishes each exhibit that the reader has resumed or rerouted."""
    for name, (speaker, listener, text) in _LAST_WORDS.items():
        with contextlib.suppress(Refused):  # resumed with too little, or ended meanwhile
            task = sidecar.task(name)
            if task.status().state == "running" and task.agent(speaker).send(listener, text, tokens=1_200).allowed:
                task.finish()


@contextlib.contextmanager
def refund_workers(address: str) -> Iterator[None]:
    """They take a refund on from wherever the reader sends it."""
    with Client(address, timeout=_TICK_SECONDS) as sidecar:
        sidecar.worker("checker")(lambda step: step.done({"risk": 0.3}))
        sidecar.worker("approver")(lambda step: step.done(stage="APPROVED"))
        sidecar.worker("payer")(lambda step: step.done())
        workers = threading.Thread(target=sidecar.run_workers, daemon=True)
        workers.start()
        try:
            yield
        finally:
            sidecar.drain()
            workers.join(_TICK_SECONDS)


def keep_working(sidecar: Client) -> None:
    """One batch of tickets after another, so that there is always something arriving."""
    tickets = itertools.count(4_100)
    for batch in itertools.count(1):
        task = sidecar.open_task(f"triage-{batch}", max_tokens=100_000, max_turns=100, labels={"team": "support"})
        with contextlib.suppress(Refused):  # the reader may cancel it
            for ticket in itertools.islice(tickets, 60):
                _think(task, "sorter", "small", 600 + ticket * 37 % 900)
                task.agent("sorter").send("support", f"Ticket {ticket} is sorted.", verdict_only=True)
                time.sleep(_TICK_SECONDS)
                _carry_on(sidecar)
            task.finish()
