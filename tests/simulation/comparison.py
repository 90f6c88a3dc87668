"""Compares a reply with what the model expects, and a recovered space with the one that it came from."""

from collections import Counter

from outrider_core.state import events


def difference(actual, expected, path="reply"):
    """Where they first differ, or None. A dict names some fields, None an absent one, and a function judges one."""
    if isinstance(expected, dict):
        for name, wanted in expected.items():
            if wanted is None:
                if actual.HasField(name):
                    return f"{path}.{name} should be absent"
            elif found := difference(getattr(actual, name), wanted, f"{path}.{name}"):
                return found
        return None
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return f"{path} has {len(actual)} items, not {len(expected)}"
        return next(filter(None, map(difference, actual, expected, [f"{path}[]"] * len(actual))), None)
    matches = expected(actual) if callable(expected) else actual == expected
    return None if matches else f"{path} is {actual!r}, not {expected!r}"


def picture(space):
    """The stored records, and all that is derived from them. Waits and presence belong to connections."""
    world = space.world
    records = [record for chunk in space.checkpoint(1 << 20) for record in events.decode(chunk)]
    seen = {
        "records": Counter(events.encode([record]) for record in records),
        "clock": (world.revision, world.now),
        "size": (world.size, world.shared.size),
        "timers": {(task, *key): due for task, timers in world.timers._by_task.items() for key, due in timers.items()},
        "held": (world.held_tokens, world.held_cost),
        "queues": {agent: list(queue.values()) for agent, queue in world.queues.items() if queue},
        "escalations": (list(world.escalations), list(world.unannounced)),
    }
    assert world.size == world.shared.size + sum(task.size for task in world.tasks.values())
    for task in world.tasks.values():
        seen[f"size of {task.id}"] = task.size
        seen[f"tree of {task.id}"] = (list(task.children), task.descendants, task.active_until, task.last_note)
        seen[f"steps of {task.id}"] = (list(task.steps), list(task.waiting_steps), set(task.active_steps))
        seen[f"mail of {task.id}"] = {agent: list(box.queued()) for agent, box in task.mailboxes.items()}
    return seen


def require_same(before, after, how):
    for part in {**before, **after}:
        old, new = before.get(part), after.get(part)
        if old != new and isinstance(old, dict) and isinstance(new, dict):
            old, new = ({k: v for k, v in a.items() if b.get(k) != v} for a, b in ((old, new), (new, old)))
        assert old == new, f"{how} changed the {part}: {old} became {new}"
