"""The state as a compacted list of events: the whole of it for a checkpoint, one tree of tasks for the archive."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from outrider_core.native.board import Entry
from outrider_core.state import events
from outrider_core.state.world import Scope, Task, World

# Records are immutable, so a capture stays valid. A key's history may get shorter, as replay would make it anyway.
# A board's entries stay in their own list, since copying a long one again would hold up every caller.
Captured = events.Event | list[Entry]


def capture_world(world: World) -> list[Captured]:
    captured: list[Captured] = [world.numbering]
    for table in (world.pauses, world.label_pauses, world.definitions, world.breakers, world.receipts, world.decisions):
        captured += table.values()
    captured += (*world.contexts.values(), *world.accounts.values(), *world.alerts.values(), *unreported(world))
    _capture_scope(world.shared, captured)
    for task in world.tasks.values():
        _capture_task(task, captured)
    captured += world.escalations.values()
    return captured


def unreported(world: World) -> list[events.Unreported]:
    return [
        events.Unreported(labels, ((hour, agent, model, tokens, cost),))
        for (labels, hour, agent, model), (tokens, cost) in world.unreported.items()
    ]


def hourly(task: Task) -> events.Hourly:
    return events.Hourly(task.id, tuple((*key, tokens, cost) for key, (tokens, cost) in task.hourly.items()))


def encode_tree(world: World, root: Task) -> bytes:
    captured: list[Captured] = [world.definitions[root.run.version]] if root.run else []
    for task in root.tree():
        _capture_task(task, captured)
    return events.encode(_as_events(captured))


def chunks(captured: list[Captured], chunk_bytes: int) -> Iterator[bytes]:
    chunk: list[events.Event] = []
    size = 0
    for event in _as_events(captured):
        chunk.append(event)
        size += event.weight()
        if size >= chunk_bytes:
            yield events.encode(chunk)
            chunk, size = [], 0
    yield events.encode(chunk)


def _capture_scope(scope: Scope, captured: list[Captured]) -> None:
    captured.append(scope.board.capture())
    if scope.board.erased_through:
        captured.append(events.ErasedThrough(scope.id, scope.board.erased_through))
    captured += scope.leases.values()


def _capture_task(task: Task, captured: list[Captured]) -> None:
    captured += (task.record, events.Active(task.id, task.active_until))
    _capture_scope(task, captured)
    captured += (events.Spent(task.id, *line) for line in task.budget.lines())
    if task.spent_at:
        captured.append(replace(task.curve, spent_at=task.spent_at))
    if task.hourly:
        captured.append(hourly(task))
    for table in (task.holds, task.cursors, task.paces, task.tallies, task.steps):
        captured += table.values()
    captured += task.notes
    captured += task.chatter
    for box in task.mailboxes.values():
        captured.append(events.MailboxRecord(task.id, box.agent, box.number, box.last_sequence))
        captured += box.mail.values()
        captured += box.deliveries.values()
    if task.conversation.tracks and not task.ended:
        captured.append(events.Remembered(task.id, task.conversation.snapshot()))
    if task.run:
        captured.append(task.run)


def _as_events(captured: Iterable[Captured]) -> Iterator[events.Event]:
    for item in captured:
        if isinstance(item, list):
            item.reverse()
            while item:  # freed as it goes, since freeing them all at the end would stall the space
                yield from _history(item.pop())
        else:
            yield item


def _history(newest: Entry) -> Iterator[events.Written]:
    versions = [newest]
    while older := versions[-1].older:
        versions.append(older)
    for kept, entry in enumerate(reversed(versions)):
        yield events.Written(
            entry.task,
            entry.key,
            entry.value,
            entry.is_json,
            entry.version,
            entry.writer,
            entry.written_at,
            entry.due,
            kept,
            entry.is_cut,
            entry.writer_task or "",
        )
