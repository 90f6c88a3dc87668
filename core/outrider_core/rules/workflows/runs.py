"""Moving a task through its workflow: choose a rule, record why, and put its steps out."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from outrider.v1 import common_pb2 as common
from outrider_core.routing.matching import BudgetView, Choice, Context, Tried, choose
from outrider_core.routing.table import Rule, Workflow
from outrider_core.rules.shared import Call, Refuse, over_limit, quoted, trace
from outrider_core.rules.shared.call import ROUTING_BURST, ROUTING_RATE
from outrider_core.rules.shared.paging import require_one_reply
from outrider_core.rules.tasks import lifecycle, suspension
from outrider_core.state import counters
from outrider_core.state.events import RECORD_OVERHEAD, Run, Step, StepsCleared, Visit
from outrider_core.state.timers import Timer
from outrider_core.state.world import Task
from outrider_core.units import MAX_AMOUNT

# A task moves from stage to stage within one call until it needs an agent, and every other caller waits for that.
MAX_MOVES_WITHOUT_A_STEP = 1_000

_WORK_FOR_A_STEP = 25
_SHORTEST_REST = 0.001

_load = lru_cache(maxsize=256)(Workflow.from_source)


def run_of(task: Task) -> Run:
    assert task.run
    return task.run


def workflow_of(call: Call, run: Run) -> Workflow:
    return _load(call.world.definitions[run.version].source)


def rule_of(call: Call, run: Run) -> Rule:
    """The rule whose steps are out."""
    return next(rule for rule in workflow_of(call, run).stages[run.stage] if rule.id == run.rule)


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
    """Stores `run`, and follows its rules until it has steps for workers, ends, or is suspended with a cause.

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
            run = replace(run, steps=run.steps + (rule.goto is None))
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
    """A task that is not running is routed when it is resumed."""
    task = call.world.tasks[task_id]
    if task.record.state != "running":
        call.emit(replace(run_of(task), due=0.0, tried=b""))
    elif call.space.routing_work <= 0:
        call.world.timers.set(task_id, Timer.ROUTE, "", _after_a_rest(call))
    else:
        route(call, task, run_of(task))


def _choose(call: Call, task: Task, workflow: Workflow, run: Run, payload: Any, earlier: list[Tried]) -> Choice:
    stage, limits = quoted(run.stage), workflow.limits
    if (visits := run.visits[run.stage]) > limits.visits * run.rounds:
        what = f"the number of visits to stage {stage}"
        raise over_limit(
            common.REASON_VISIT_LIMIT, what, visits, "the workflow's limits.visits", limits.visits * run.rounds
        )
    context = Context(payload, run.stage, run.visits, _History(run.history), _budget(task), task.record.labels)
    choice = choose(workflow, context, earlier, call.space.routing_work)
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
    if rule.goto is None and run.steps >= (most := limits.steps * run.rounds):
        raise over_limit(
            common.REASON_STEP_LIMIT, "the number of steps", run.steps + 1, "the workflow's limits.steps", most
        )
    if choice.items:
        if len(choice.items) > limits.items:
            what, name = f"the number of items for rule {rule.id}", "the workflow's limits.items"
            raise over_limit(common.REASON_TOO_LARGE, what, len(choice.items), name, limits.items)
        call.require_room(2 * RECORD_OVERHEAD * len(choice.items))
    items = None if choice.items is None else [msgspec.json.encode(item) for item in choice.items]
    if rule.goto is None:
        require_claimable(call, run, items or ())
    return rule, items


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
    if rule is None:
        outcome = choice.error or "no rule matched"
    else:
        action = "escalates" if rule.escalate else f"goes to {rule.goto}" if rule.goto else f"asks {', '.join(agents)}"
        outcome = f"rule {rule.id} {action}"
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
    )


def _put_out_steps(call: Call, task: Task, rule: Rule, items: list[bytes] | None) -> None:
    if items is None:
        branches = [(agent, b"") for agent in rule.parallel or (rule.target or "",)]
    else:
        branches = [(rule.target or "", item) for item in items]
    # All are numbered before any is queued, since `next_waiting` relies on ids with no gaps.
    steps = [Step(task.id, call.next_number(), agent, item, agent) for agent, item in branches]
    for index, step in enumerate(steps):
        if items is None or index < rule.max_parallel:
            enqueue(call, task, step, rule)
        else:
            call.emit(step)


def next_waiting(task: Task) -> Step:
    """The first branch whose turn has not come. Those are always the last ones, so it takes no search."""
    return task.steps[next(reversed(task.steps)) - len(task.waiting_steps) + 1]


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


def carry_on(call: Call, task: Task, run: Run) -> None:
    """After a suspension: puts stopped steps back in their queues, or routes again if none is out."""
    if not task.active_steps:
        route(call, task, replace(run, rule="", tried=b""))
        return
    call.emit(run)
    rule = rule_of(call, run)
    for step in [task.steps[step_id] for step_id in sorted(task.active_steps)]:
        if step.state == "failed":
            enqueue(call, task, Step(task.id, step.id, step.target, step.item, step.target), rule)
        elif step.state == "parked":
            enqueue(call, task, step, rule)
