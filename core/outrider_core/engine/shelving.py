"""Which unfinished tasks may leave memory. Such a task comes back when it is named, or when a timer of its is due."""

import math
from collections.abc import Iterator
from itertools import islice

from outrider_core.rules.shared.call import SpaceContext
from outrider_core.rules.spaces import concerns
from outrider_core.rules.tasks.suspension import ARBITER_LABEL
from outrider_core.settings import Limits
from outrider_core.state.timers import Timer
from outrider_core.state.world import Task, World

# Shares of `limits.space_bytes`. Idle tasks begin to leave just before the half at which history is dropped.
CROWDED_SHARE, FULL_SHARE = 0.45, 0.75
# A small task takes more memory than the quota counts, so the number of roots in memory is bounded too.
_QUOTA_FOR_A_ROOT, _ROOTS_ALWAYS_ALLOWED = 25 * 1024, 1_000
# Bringing a task back takes time in step with its size, so a crowded space lets a larger one idle for longer.
_BYTES_FOR_A_SECOND = 100_000
_SMALL_BYTES = 64 * 1024
# With this few root tasks, archiving the busy ones frees little room, and they would be loaded again at once.
_FEW = 16
# The other timers belong to something that is in use: a lease, a hold, a delivery, a step or an escalation.
_RESTFUL = (Timer.ENTRY, Timer.TASK_TIME, Timer.TASK_QUIET, Timer.ROUTE)


def most_roots(limits: Limits) -> int:
    return max(limits.space_bytes // _QUOTA_FOR_A_ROOT, _ROOTS_ALWAYS_ALLOWED)


def idle_roots(space: SpaceContext, most: int) -> Iterator[Task]:
    """The roots that may leave, among the `most` longest idle. Those that must stay are moved to the back."""
    world, limits = space.world, space.settings.limits
    for root_id in list(islice(world.roots, most)):
        root, fullness = world.tasks[root_id], world.size / limits.space_bytes
        idle, tree = world.now - root.active_until, root.tree()
        is_full = fullness > FULL_SHARE or len(world.roots) > most_roots(limits)
        size, is_crowded = sum(task.size for task in tree), is_full or fullness > CROWDED_SHARE
        if is_full and size < _SMALL_BYTES and len(world.roots) > _FEW:
            enough = -math.inf
        else:
            enough = min(limits.idle_space, size / _BYTES_FOR_A_SECOND) if is_crowded else limits.idle_space
        if idle >= enough and _may_leave(world, tree) and (is_crowded or not any(map(_is_in_the_overview, tree))):
            yield root
        elif idle >= enough or idle < -1 or (is_crowded and size >= _SMALL_BYTES):
            world.roots.move_to_end(root_id)
        else:
            return


def _may_leave(world: World, tree: list[Task]) -> bool:
    return ARBITER_LABEL not in tree[0].record.labels and not any(
        task.record.state == "suspended"
        or task.record.silence
        or task.steps
        or task.leases
        or ("task", task.id) in world.waits.by_topic
        or any(hold.state == "held" for hold in task.holds.values())
        or any(it.state == "delivered" for box in task.mailboxes.values() for it in box.deliveries.values())
        for task in tree
    )


def _is_in_the_overview(task: Task) -> bool:
    return concerns.was_just_refused(task) or concerns.dead_letters_in(task) > 0


def first_due(world: World, root: Task) -> float:
    dues = (
        due for task in root.tree() for (kind, _), (due, _) in world.timers.of_task(task.id).items() if kind in _RESTFUL
    )
    return min(dues, default=math.inf)
