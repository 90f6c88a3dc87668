"""Moving a task through its workflow: choose a rule, record why, and put its steps out."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from outrider.v1 import common_pb2 as common
from outrider_core.routing.matching import BudgetView, Choice, Context, Tried, choose
from outrider_core.routing.table import Rule, Workflow
from outrider_core.rules.shared import Call, Refuse, over_limit, quoted, trace
from outrider_core.rules.shared.call import ROUTING_BURST, ROUTING_RATE
from outrider_core.rules.shared.paging import require_one_reply
from outrider_core.rules.shared.results import rule_of, run_of, workflow_of
from outrider_core.rules.tasks import lifecycle, suspension, watchdog
from outrider_core.state import counters
from outrider_core.state.events import RECORD_OVERHEAD, Run, Step, StepsCleared, Visit
from outrider_core.state.timers import Timer
from outrider_core.state.world import Task
from outrider_core.units import MAX_AMOUNT

# A task moves from stage to stage within one call until it needs an agent, and every other caller waits for that.
MAX_MOVES_WITHOUT_A_STEP = 1_000

_WORK_FOR_A_STEP = 25
_SHORTEST_REST = 0.001


def require_stage(workflow: Workflow, stage: str, reason: common.Reason.ValueType) -> None:
    known = [*workflow.stages, *(name for name in workflow.terminal if name not in workflow.stages)]
    if stage not in known:
        raise Refuse(reason, f"workflow {quoted(workflow.name)} has no stage {quoted(stage)}; it has {known}"[:1000])


def arrive(run: Run, stage: str, visit: Visit | None = None) -> Run:
    history = (*run.history, visit) if visit else run.history
    return replace(
        run,
        stage=stage,
        rule="",
        tried=b"",
        history=history,
        visits={**run.visits, stage: run.visits.get(stage, 0) + 1},
    )


def route(call: Call, task: Task, run: Run, payload: dict[str, Any] | None = None) -> None:
    """Stores `run`, and follows its rules until it has steps for workers, waits, ends, or is suspended.

    `payload` is the run's, if the caller has already decoded it. If the space has used up its share of routing work,
    the rest is put off for a moment, so that other spaces are served meanwhile.
    """
    if task.steps:
        call.emit(StepsCleared(task.id))
    workflow = workflow_of(call, run)
    if payload is None:
        payload = msgspec.json.decode(run.payload)
    moves, passed, work_at_start = 0, set(), call.space.routing_work
    earlier = msgspec.json.decode(run.tried, type=list[Tried]) if run.tried else []
    run = replace(run, due=0.0, tried=b"")
    try:
        while run.stage not in workflow.terminal and task.record.state == "running":
            if (moves := moves + 1) > MAX_MOVES_WITHOUT_A_STEP:
                message = f"it has moved {MAX_MOVES_WITHOUT_A_STEP:,} times with no step between, so `goto` is looping"
                raise Refuse(common.REASON_VISIT_LIMIT, message)
            choice = _choose(call, task, workflow, run, payload, earlier)
            if choice.is_unfinished:
                if run.stage in passed and work_at_start - call.space.routing_work >= ROUTING_BURST / 2:
                    message = (
                        f"`goto` is looping through stage {quoted(run.stage)}, with conditions too costly to go on"
                    )
                    raise Refuse(common.REASON_VISIT_LIMIT, message)
                call.emit(replace(run, due=_after_a_rest(call), tried=msgspec.json.encode(choice.tried)))
                return
            passed.add(run.stage)
            earlier = []
            rule, items = _decide(call, task, workflow, run, choice)
            run = replace(run, steps=run.steps + rule.runs_agents)
            if rule.delay:
                call.emit(replace(run, rule=rule.id, due=call.world.now + rule.delay))
                return
            if rule.approval:
                call.emit(replace(run, rule=rule.id))
                suspension.ask(call, task, rule.approval, rule.next, rule.deadline)
                return
            if rule.goto is not None:
                run = arrive(run, rule.goto, Visit(run.stage, "", rule.id, rule.goto, 0))
            elif items == [] and rule.into is not None:
                payload[rule.into] = []
                run = replace(run, payload=msgspec.json.encode(payload))
                run = arrive(run, rule.next[0], Visit(run.stage, "", rule.id, rule.next[0], 0))
            else:
                call.emit(replace(run, rule=rule.id))
                _put_out_steps(call, task, rule, items)
                return
    except Refuse as refuse:
        call.emit(run)
        suspension.stop(call, task, refuse.refusal)
        return
    call.emit(run)
    # A suspended task ends when it is resumed, so that no worker closes an escalation.
    if run.stage in workflow.terminal and task.record.state == "running":
        lifecycle.end(call, task, "done", "")


def _after_a_rest(call: Call) -> float:
    """When the space will have its whole share again."""
    return call.world.now + max((ROUTING_BURST - call.space.routing_work) / ROUTING_RATE, _SHORTEST_REST)


def go_on(call: Call, task_id: str, _: str) -> None:
    """After a rest or a delay. A task that is suspended is routed when it is resumed."""
    task = call.world.tasks[task_id]
    run = run_of(task)
    if run.rule and not task.ended:
        stage = rule_of(call, run).goto or ""
        trace.note(call, task, "delay_over", f"{run.stage}: the delay is over", from_stage=run.stage, to_stage=stage)
        watchdog.note_activity(call, task)
        route(call, task, arrive(run, stage, Visit(run.stage, "", run.rule, stage, 0)))
    elif task.record.state != "running":
        call.emit(replace(run, due=0.0, tried=b""))
    elif call.space.routing_work <= 0:
        call.world.timers.set(task_id, Timer.ROUTE, "", _after_a_rest(call))
    else:
        route(call, task, run)


def _choose(call: Call, task: Task, workflow: Workflow, run: Run, payload: Any, earlier: list[Tried]) -> Choice:
    stage, limits = quoted(run.stage), workflow.limits
    if (visits := run.visits[run.stage]) > limits.visits * run.rounds:
        what = f"the number of visits to stage {stage}"
        raise over_limit(
            common.REASON_VISIT_LIMIT, what, visits, "the workflow's limits.visits", limits.visits * run.rounds
        )
    choice = choose(workflow, context_of(task, run, payload), earlier, call.space.routing_work)
    call.space.routing_work -= choice.work + _WORK_FOR_A_STEP * len(choice.items or ())
    return choice


def _decide(call: Call, task: Task, workflow: Workflow, run: Run, choice: Choice) -> tuple[Rule, list[bytes] | None]:
    stage, limits = quoted(run.stage), workflow.limits
    _record(call, task, run, choice)
    rule = choice.rule
    if choice.error:
        raise Refuse(common.REASON_CONDITION_FAILED, f"at stage {stage}, {choice.error}")
    if rule is None:
        raise Refuse(common.REASON_NO_RULE_MATCHED, f"no rule of stage {stage} matched; `outrider trace` shows why")
    if rule.escalate:
        raise Refuse(common.REASON_RULE_ESCALATED, f"rule {rule.id} of stage {stage} asks for a decision")
    if rule.runs_agents and run.steps >= (most := limits.steps * run.rounds):
        raise over_limit(
            common.REASON_STEP_LIMIT, "the number of steps", run.steps + 1, "the workflow's limits.steps", most
        )
    items = None if choice.items is None else encoded_items(call, workflow, rule, choice.items)
    if rule.runs_agents:
        require_claimable(call, run, items or ())
    return rule, items


def context_of(task: Task, run: Run, payload: Any) -> Context:
    return Context(payload, run.stage, run.visits, _History(run.history), _budget(task), task.record.labels)


def encoded_items(call: Call, workflow: Workflow, rule: Rule, items: list[Any]) -> list[bytes]:
    if len(items) > workflow.limits.items:
        what, name = f"the number of items for rule {rule.id}", "the workflow's limits.items"
        raise over_limit(common.REASON_TOO_LARGE, what, len(items), name, workflow.limits.items)
    if items:
        call.require_room(2 * RECORD_OVERHEAD * len(items))
    return [msgspec.json.encode(item) for item in items]


def require_claimable(call: Call, run: Run, items: Iterable[bytes]) -> None:
    """A worker gets the payload, the guidance and its item together, so they must fit in a reply."""
    size = len(run.payload) + len(run.guidance.encode()) + max(map(len, items), default=0)
    require_one_reply(call, "the size in bytes of a step, with its payload, item and guidance,", size)


class _History:
    """Turned into dicts only for a condition that reads it."""

    def __init__(self, visits: tuple[Visit, ...]) -> None:
        self._visits = visits

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(asdict, self._visits)


def _budget(task: Task) -> BudgetView:
    spent, remaining = task.budget.spent(), task.budget.remaining()
    figures: list[Any] = []
    for counter in (counters.TOKENS, counters.COST):
        left = remaining[counter]
        figures += (task.record.limits[counter], spent[counter], MAX_AMOUNT if left is None else left)
    return BudgetView(*figures)


def _record(call: Call, task: Task, run: Run, choice: Choice) -> None:
    rule = choice.rule
    agents = [rule.target] if rule and rule.target else list(rule.parallel) if rule else []
    to_stage = (rule.goto or (rule.next[0] if len(rule.next) == 1 else None)) if rule else None
    waits = {key: getattr(rule, key) for key in ("approval", "delay") if rule and getattr(rule, key)}
    outcome = f"rule {rule.id} {_action(rule, agents)}" if rule else choice.error or "no rule matched"
    trace.note(
        call,
        task,
        "decision",
        f"{run.stage}: {outcome}",
        from_stage=run.stage,
        to_stage=to_stage,
        rule=rule and rule.id,
        agents=agents,
        tried=choice.tried,
        workflow_version=run.version,
        **waits,
    )


def _action(rule: Rule, agents: list[str]) -> str:
    if rule.escalate:
        return "escalates"
    if rule.approval:
        return f"asks a person to choose {' or '.join(rule.next)}"
    if rule.goto:
        return f"waits {rule.delay:g} s, and then goes to {rule.goto}" if rule.delay else f"goes to {rule.goto}"
    return f"asks {', '.join(agents)}" + (f", and waits for {rule.quorum:,} to finish" if rule.quorum else "")


def _put_out_steps(call: Call, task: Task, rule: Rule, items: list[bytes] | None) -> None:
    if items is None:
        branches = [(agent, b"") for agent in rule.parallel or (rule.target or "",)]
    else:
        branches = [(rule.target or "", item) for item in items]
    for index, (agent, item) in enumerate(branches):
        step = Step(task.id, call.next_number(), agent, item, agent)
        if items is None or index < rule.max_parallel:
            enqueue(call, task, step, rule)
        else:
            call.emit(step)


def enqueue(call: Call, task: Task, step: Step, rule: Rule) -> None:
    """Queues a step for its agent, or for the first fallback whose breaker is closed."""
    step = replace(step, handle="", run_due=0.0, token=call.next_number())
    if task.record.state != "running":
        call.emit(replace(step, state="parked", due=0.0))
        return
    while is_broken(call, step.agent) and step.fallbacks_used < len(rule.fallback):
        step = fall_back(call, task, step, rule, "its breaker is open")
    call.emit(replace(step, state="queued", due=call.world.clock_of(step.agent) + rule.queue_timeout))


def is_broken(call: Call, agent: str) -> bool:
    breaker = call.world.breakers.get(agent)
    return breaker is not None and breaker.open_until > call.world.now


def fall_back(call: Call, task: Task, step: Step, rule: Rule, why: str) -> Step:
    fallback = rule.fallback[step.fallbacks_used]
    trace.note(call, task, "fallback", f"{fallback} takes over from {step.agent}: {why}", step=step.id, to=fallback)
    return replace(step, agent=fallback, fallbacks_used=step.fallbacks_used + 1, attempt=0, failed_on=())
