"""What in a space is stuck, held or nearly used up. Finding that changes nothing."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import islice

from outrider.v1.cluster_pb2 import Concern
from outrider.v1.common_pb2 import Refusal
from outrider_core.rules.budgets import limits, periods
from outrider_core.rules.budgets.periods import NEARLY
from outrider_core.rules.shared import Call, quoted
from outrider_core.rules.shared.call import described
from outrider_core.state.events import LabelsPaused, Paused
from outrider_core.state.world import Task

MOST_OF_A_KIND = 20
LONG_WAIT_SECONDS = 30.0
# A worker that holds no step asks for one more often than this.
WORKER_SILENCE_SECONDS = 5.0
_LONGEST_MESSAGE = 500


def of_space(call: Call) -> list[Concern]:
    found: list[Concern] = []
    for find in (
        _escalations,
        _approvals,
        _queues,
        _waits,
        _pauses,
        _period_budgets,
        _task_budgets,
        quotas,
        _dead_letters,
    ):
        found += _first_few(find(call))
    return found


def _first_few(concerns: Iterable[Concern]) -> list[Concern]:
    rest = iter(concerns)
    few = list(islice(rest, MOST_OF_A_KIND))
    if (count := sum(1 for _ in rest)) > 0:
        few.append(Concern(kind=few[0].kind, message=f"and {count:,} more", count=count))
    return few


def _escalations(call: Call, kind: str = "escalation") -> Iterator[Concern]:
    for it in call.world.escalations.values():
        if bool(it.choices) == (kind == "approval"):
            message = Refusal.FromString(it.cause).message[:_LONGEST_MESSAGE]
            yield Concern(
                kind=kind, subject=it.arbiter, task=it.task, message=message, since=it.opened_at, escalation=it.id
            )


def _approvals(call: Call) -> Iterator[Concern]:
    return _escalations(call, "approval")


def _queues(call: Call) -> Iterator[Concern]:
    world = call.world
    queues = {agent: queue for agent, queue in world.queues.items() if queue and agent not in world.pauses}
    steps = (task.steps[id] for task in world.tasks.values() for id in task.active_steps) if queues else ()
    working = {step.agent for step in steps if step.state == "leased"}
    for agent, queue in queues.items():
        seen = max(world.workers.by_agent.get(agent, {}).values(), default=-WORKER_SILENCE_SECONDS - 1)
        is_served = (
            agent in working or ("steps", agent) in world.waits.by_topic or world.now - seen < WORKER_SILENCE_SECONDS
        )
        if not is_served:
            task = world.tasks[next(iter(queue.values())).task]
            message = f"{_count(len(queue), 'step')} queued for {quoted(agent)}, and no worker of that name is running"
            since = task.notes[-1].at if task.notes else 0
            yield Concern(kind="no_worker", subject=agent, task=task.id, message=message, since=since)


def _waits(call: Call) -> Iterator[Concern]:
    """Waiting for mail from anyone, for steps or for a change is how an idle agent rests, so those are left out."""
    waiters = {waiter: None for queue in call.world.waits.by_topic.values() for waiter in queue}
    for waiter in waiters:
        blocker = waiter.blocker
        if call.space.wall - waiter.began_at < LONG_WAIT_SECONDS or not (blocker or waiter.topics[0][0] == "budget"):
            continue
        what = (
            "room in its budget"
            if blocker is None
            else _AWAITED[blocker.kind].format(quoted(blocker.name or blocker.task))
        )
        message = f"{quoted(waiter.agent) if waiter.agent else 'a caller'} is waiting for {what}"
        yield Concern(kind="long_wait", subject=waiter.agent, task=waiter.home, message=message, since=waiter.began_at)


_AWAITED = {"lock": "the lock on {}", "reply": "a reply from {}", "task": "task {} to end"}


def _pauses(call: Call) -> Iterator[Concern]:
    pauses: list[Paused | LabelsPaused] = [*call.world.pauses.values(), *call.world.label_pauses.values()]
    for pause in pauses:
        subject = pause.agent if isinstance(pause, Paused) else ",".join(map("=".join, pause.labels))
        yield Concern(kind="pause", subject=subject, message=described(pause), since=pause.paused_at)


def _period_budgets(call: Call) -> Iterator[Concern]:
    shares = filter(None, (periods.share_of(call, label) for label in call.world.accounts))
    for used, share in sorted(((periods.used_share(call, it), it) for it in shares), key=lambda pair: -pair[0]):
        if used >= NEARLY:
            message, ends_at = periods.sentence(call, share), periods.span(share.budget.per, call.space.wall)[1]
            yield Concern(kind="budget", subject=share.name, message=message, used_share=used, ends_at=ends_at)


def _task_budgets(call: Call) -> Iterator[Concern]:
    for task in call.world.tasks.values():
        if task.record.state != "running":
            continue
        if was_just_refused(task):
            yield Concern(
                kind="budget", task=task.id, message=task.notes[-1].text, since=task.notes[-1].at, used_share=1
            )
        elif task.record.max_seconds or task.budget.nearly_spent(NEARLY):
            for near in [it for it in limits.warnings(call, task, NEARLY) if it.limit.task == task.id][:1]:
                share = near.limit.used / near.limit.value if near.limit.value else 1
                yield Concern(
                    kind="budget", subject=near.limit.name, task=task.id, message=near.message, used_share=share
                )


def was_just_refused(task: Task) -> bool:
    """Whether the last that happened in it was a call that a budget refused."""
    note = task.notes[-1] if task.notes else None
    return note is not None and note.kind == "stop" and b'"limit":' in note.details and note.at >= task.spent_at


def quotas(call: Call) -> Iterator[Concern]:
    """Those that are nearly reached, each with what is using it."""
    world, most = call.world, call.limits
    if world.size >= NEARLY * most.space_bytes:
        largest = ", ".join(f"{name} ({size:,})" for size, name in heapq.nlargest(3, _uses_of_bytes(call)) if size)
        yield _quota("space_bytes", "the space holds", world.size, most.space_bytes, f"bytes, most of all in {largest}")
    if world.waits.count >= NEARLY * most.waiters:
        topic = max(world.waits.by_topic, key=lambda it: (it[0] != "task", len(world.waits.by_topic[it])))
        yield _quota(
            "waiters",
            "there are",
            world.waits.count,
            most.waiters,
            f"waiting calls, most of them for {' '.join(topic)[:120]}",
        )
    for scope in (world.shared, *world.tasks.values()):
        if most.board_keys and scope.board.live_keys >= NEARLY * most.board_keys:
            board = f"the board of task {quoted(scope.id)}" if scope.id else "the space's board"
            yield _quota("board_keys", f"{board} has", scope.board.live_keys, most.board_keys, "keys", scope.id)
        for box in scope.mailboxes.values() if isinstance(scope, Task) else ():
            if len(box.mail) >= NEARLY * most.mailbox_messages:
                whose = f"the mailbox of {quoted(box.agent)} in task {quoted(scope.id)} has"
                yield _quota("mailbox_messages", whose, len(box.mail), most.mailbox_messages, "messages", scope.id)


def _quota(name: str, opening: str, used: int, most: int, ending: str, task: str = "") -> Concern:
    message = f"limits.{name} is {used / most:.0%} used: {opening} {used:,} of {most:,} {ending}"
    return Concern(kind="quota", subject=name, task=task, message=message, used_share=used / most)


def _uses_of_bytes(call: Call) -> Iterator[tuple[int, str]]:
    world = call.world
    yield world.shared.board.size, "the space's board"
    yield world.shared.size - world.shared.board.size, "locks, accounts and replies kept for retries"
    sizes = sorted(((sum(it.size for it in world.tasks[root].tree()), root) for root in world.roots), reverse=True)
    yield from ((size, f"task {quoted(root)}") for size, root in sizes[:2])
    yield sum(size for size, _ in sizes[2:]), _count(len(sizes[2:]), "other task")


def _dead_letters(call: Call) -> Iterator[Concern]:
    for task in call.world.tasks.values():
        if task.mailboxes and (count := dead_letters_in(task)):
            message = f"{_count(count, 'message')} could not be delivered; see `outrider dead-letters`"
            yield Concern(kind="dead_letters", task=task.id, message=message)


def dead_letters_in(task: Task) -> int:
    return sum(it.state == "dead" for box in task.mailboxes.values() for it in box.deliveries.values())


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
