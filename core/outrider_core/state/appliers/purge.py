from outrider_core.state import events
from outrider_core.state.appliers.registry import applies, apply_all
from outrider_core.state.world import World


@applies(events.Purged)
def purged(world: World, event: events.Purged) -> None:
    apply_all(world, [events.Archived(event.task), events.Thawed(event.records)])
    world.feed.forget(event.task)
    world.timers.compact()  # its stale items name the task's keys
