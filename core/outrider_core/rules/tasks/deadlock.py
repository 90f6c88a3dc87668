"""One wait-for graph over locks, awaited replies and child tasks. Its nodes are handles.

A wait has needs: one for a reply or a task, and one for each lease or earlier waiter in the way of a lock. A need can
be met if any handle that could meet it is free, or is itself in a wait that can end. A wait can end if all its needs
can be met, and is refused exactly when it cannot.
"""

from collections import deque
from collections.abc import Iterable
from itertools import chain
from operator import attrgetter

from outrider.v1 import common_pb2 as common
from outrider.v1 import locks_pb2 as pb
from outrider_core.rules.board import queueing
from outrider_core.rules.shared import Call, Refuse, quoted, stops
from outrider_core.rules.shared.paging import page
from outrider_core.rules.tasks import pauses
from outrider_core.state.events import Lease
from outrider_core.state.waits import Refused, Waiter
from outrider_core.state.world import Task, World

# A handle that has not called for this long, and is not waiting, no longer counts as a replica.
LIVE_SECONDS = 300.0
WAITS_IN_WORDS = 50

# The handles that could meet it, each with its agent's name.
Need = list[tuple[str, str]]


def find(world: World, waiter: Waiter) -> Refuse | None:
    """The deadlock that this wait, not yet in the graph, would be part of."""
    if not (waiter.handle and waiter.blocker):
        return None
    own = [waiter, *world.waits.by_handle.get(waiter.handle, ())]
    needs = _unmet_needs(world, own)
    if not all(needs[wait] for wait in own):
        return None
    # How each handle was reached: by which wait, and under which name.
    reached: dict[str, tuple[Waiter, str]] = {}
    frontier = deque(own)
    while frontier:
        wait = frontier.popleft()
        for handle, agent in chain.from_iterable(needs[wait]):
            if handle not in reached:
                reached[handle] = (wait, agent)
                frontier.extend(world.waits.by_handle[handle] if handle != waiter.handle else ())
    return _refuse(world, waiter, reached)


def _unmet_needs(world: World, own: list[Waiter]) -> dict[Waiter, list[Need]]:
    """For each wait that these depend on, the needs that can never be met."""
    waiting, asking = world.waits.by_handle, own[0].handle
    needs: dict[Waiter, list[Need]] = {}
    needed_by: dict[str, list[Waiter]] = {asking: []}
    for wait in (found := own.copy()):
        # With no known handle to meet a need, one that is yet to call might.
        needs[wait] = [it for it in _needs(world, wait) if it and all(h in waiting or h == asking for h, _ in it)]
        for handle, _ in chain.from_iterable(needs[wait]):
            if handle not in needed_by:
                found += waiting[handle]
            needed_by.setdefault(handle, []).append(wait)
    for ending in (can_end := [wait for wait in found if not needs[wait]]):
        for wait in needed_by.pop(ending.handle, ()):
            if needs[wait]:
                needs[wait] = [need for need in needs[wait] if all(handle != ending.handle for handle, _ in need)]
                can_end += [] if needs[wait] else [wait]
    return needs


def _needs(world: World, wait: Waiter) -> list[Need]:
    assert wait.blocker
    kind, task_id, name, wanted = wait.blocker
    if task_id and task_id not in world.tasks:
        return []
    if wanted:
        scope = world.scope(task_id)
        ahead = queueing.waiters_ahead(world, scope, wanted, wait.arrival, wait.agent, wait.handle)
        others: Iterable[Lease | Waiter] = chain(queueing.leases_over(scope, wanted), ahead)
        return [[ender] for ender in dict.fromkeys((it.handle, it.agent) for it in others)]
    task = world.tasks[task_id]
    if kind == "reply":
        return [] if _may_be_redelivered(world, wait, task, name) else [_live_handles(world, task, name, wait)]
    if task.halted_by() or task.active_steps:
        return []  # an arbiter, a person or any worker could end the task
    return [[found for agent in task.presence.by_agent for found in _live_handles(world, task, agent, wait)]]


def _may_be_redelivered(world: World, wait: Waiter, source: Task, agent: str) -> bool:
    """A message that is out for delivery may come back, and end the wait without its sender."""
    home = world.tasks.get(wait.task)
    box = home.mailboxes.get(wait.agent) if home else None
    sender = f"{source.name}/{agent}" if source.parent is home else agent
    return box is not None and any(
        delivery.state == "delivered" and box.mail[sequence].sender == sender
        for sequence, delivery in box.deliveries.items()
    )


def _live_handles(world: World, task: Task, agent: str, asking: Waiter) -> list[tuple[str, str]]:
    return [
        (handle, agent)
        for handle, seen in task.presence.by_agent.get(agent, {}).items()
        if world.now - seen <= LIVE_SECONDS or handle in world.waits.waiting_handles or handle == asking.handle
    ]


def _refuse(world: World, waiter: Waiter, reached: dict[str, tuple[Waiter, str]]) -> Refuse:
    # Walk back from the waiter if it is on the cycle, or else from the far end of the deadlock that it would join.
    handle = waiter.handle if waiter.handle in reached else next(reversed(reached))
    cycle: list[common.Wait] = []
    while True:
        wait, blocked_by = reached[handle]
        cycle.append(_describe(world, wait, blocked_by))
        if (handle := wait.handle) == waiter.handle:
            break
    cycle.reverse()
    words = "; ".join(map(_in_words, cycle[:WAITS_IN_WORDS]))
    rest = f"; and {len(cycle) - WAITS_IN_WORDS} more" if len(cycle) > WAITS_IN_WORDS else ""
    return Refuse(common.REASON_DEADLOCK, f"deadlock: {words}{rest}", cycle=cycle)


def _describe(world: World, wait: Waiter, blocked_by: str) -> common.Wait:
    assert wait.blocker
    kind, task_id, name, _ = wait.blocker
    home = task_id.rpartition("/")[0] if kind == "task" else wait.home
    lease = world.shared.leases.get(name) if kind == "lock" and not task_id else None
    holder_task = lease.agent_task if lease else task_id if kind == "lock" else ""
    return common.Wait(
        agent=wait.agent,
        task=home,
        kind=kind,
        target=name or task_id,
        blocked_by=blocked_by,
        blocked_by_task=holder_task,
    )


def _in_words(wait: common.Wait) -> str:
    who, other = quoted(wait.agent), quoted(wait.blocked_by)
    if wait.blocked_by_task not in ("", wait.task):
        who, other = (
            f"{who} of task {quoted(wait.task)}" if wait.task else who,
            f"{other} of task {quoted(wait.blocked_by_task)}",
        )
    if wait.kind == "lock":
        return f"{who} waits for the lock on {quoted(wait.target)}, held by {other}"
    if wait.kind == "reply":
        return f"{who} waits for a reply from {other}"
    return f"{who} waits for task {quoted(wait.target)}, which needs {other}"


def note_in_other_tasks(call: Call, refusal: common.Refusal, shadow: bool) -> None:
    """A deadlock on the space's board is part of the story of each task whose agent is in it."""
    homes = (call.world.tasks.get(id) for id in dict.fromkeys(wait.task for wait in refusal.cycle))
    for task in [it for it in homes if it and not it.ended] if not call.task_id else ():
        call.next_number()
        stops.tally(call, task, refusal, call.agent if task.id == call.agent_task else "", shadow)


def remember_cycle(call: Call, refusal: common.Refusal, shadow: bool) -> None:
    tasks = {task for wait in refusal.cycle for task in (wait.task, wait.target if wait.kind == "task" else "")}
    described = pb.RefusedCycle(at=call.space.wall, cycle=refusal.cycle, shadow=shadow).SerializeToString()
    call.world.waits.refused.appendleft(Refused(frozenset(tasks), described))


def list_waits(call: Call, request: pb.ListWaitsRequest, response: pb.ListWaitsResponse) -> None:
    world = call.world
    tree = {task.id for task in call.task().tree()} if call.task_id else None
    blocked = {waiter for queue in world.waits.by_topic.values() for waiter in queue if waiter.blocker}
    waiters = sorted((it for it in blocked if tree is None or it.home in tree), key=attrgetter("arrival"))
    described = (_describe_waiter(world, waiter) for waiter in waiters)
    response.waits.extend(page(((wait, wait.ByteSize()) for wait in described), request.page_size)[0])
    response.total = len(waiters)
    refused = (it.described for it in world.waits.refused if tree is None or it.tasks & tree)
    response.refused.extend(map(pb.RefusedCycle.FromString, page((it, len(it)) for it in refused)[0]))
    if tree is None:
        response.pauses.extend(pauses.standing(call))


def _describe_waiter(world: World, waiter: Waiter) -> common.Wait:
    assert waiter.blocker
    kind, task_id, name, _ = waiter.blocker
    lease = world.scope(task_id).leases.get(name) if kind == "lock" else None
    return _describe(world, waiter, lease.agent if lease else name if kind == "reply" else "")
