from outrider_core.state import events
from outrider_core.state.appliers.registry import applies, restore
from outrider_core.state.conversation import Conversation
from outrider_core.state.timers import Timer
from outrider_core.state.world import Task, World

CHATTER = frozenset({"chat", "tool_call", "tool_result"})


@applies(events.TaskRecord)
def task_changed(world: World, record: events.TaskRecord) -> None:
    task = world.tasks.get(record.id)
    if task is None:
        task = _add(world, record)
    world.grow(task, record.weight() - task.record.weight())
    if record.state == "suspended" and world.waits.count:  # it halts its descendants too
        for member in task.tree():
            world.waits.touch("task", member.id)
    task.record = record
    task.budget.set_limits(record.limits)
    timed = record.state == "running" and record.max_seconds is not None and record.awaiting_since is None
    world.timers.set(task.id, Timer.TASK_TIME, "", record.started + (record.max_seconds or 1e-9) if timed else 0)
    _watch_quiet(world, task)
    if task.ended:  # nothing more will be judged, and neither a checkpoint nor the archive keeps it
        remembered, task.conversation = task.conversation, Conversation()
        world.grow(task, task.conversation.size - remembered.size)
    if task.parent is None and task.ended:
        world.finished[task.id] = None
    else:
        world.finished.pop(task.id, None)
    world.waits.touch("task", task.id)
    world.waits.touch("budget", task.root_id)


def _add(world: World, record: events.TaskRecord) -> Task:
    parent_id, _, name = record.id.rpartition("/")
    parent = world.tasks[parent_id] if parent_id else None
    task = world.tasks[record.id] = Task(record, parent)
    world.grow(task, record.weight() + task.conversation.size)
    if parent:
        parent.children[name] = task
        for ancestor in parent.lineage():
            ancestor.descendants += 1
    else:
        world.roots[record.id] = None
    return task


@applies(events.Active)
def active(world: World, event: events.Active) -> None:
    for task in world.tasks[event.task].lineage():
        task.active_until = max(task.active_until, event.until)
        _watch_quiet(world, task)
    world.roots.move_to_end(task.id)


def _watch_quiet(world: World, task: Task) -> None:
    """Silence and idleness have a timer each, so that a task still expires when silence is only in shadow mode."""
    record, since = task.record, task.active_until
    if record.silence:
        running = record.state == "running"
        world.timers.set(task.id, Timer.TASK_QUIET, "silence", since + record.silence if running else 0)
    if record.idle:
        world.timers.set(task.id, Timer.TASK_QUIET, "idle", 0 if task.ended else since + record.idle)


@applies(events.Note)
def noted(world: World, note: events.Note) -> None:
    task = world.tasks[note.task]
    ring = task.chatter if note.kind in CHATTER else task.notes
    ring.append(note)
    task.last_note = max(task.last_note, note.sequence)
    grown = note.weight()
    while len(ring) > note.keep and not world.restoring:
        grown -= ring.popleft().weight()
    world.grow(task, grown)


@applies(events.Tally)
def tallied(world: World, tally: events.Tally) -> None:
    task = world.tasks[tally.task]
    world.keep(task, task.tallies, (tally.reason, tally.shadow), tally)


@applies(events.Archived)
def archived(world: World, event: events.Archived) -> None:
    for task in world.detach(event.task).tasks:
        task.children.clear()  # frees the tree now, without waiting for the cycle collector


@applies(events.Thawed)
def thawed(world: World, event: events.Thawed) -> None:
    restore(world, events.decode(event.records))
