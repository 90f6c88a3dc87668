from outrider_core.state import events
from outrider_core.state.appliers.registry import applies, apply_all
from outrider_core.state.world import World, root_of


@applies(events.Purged)
def purged(world: World, event: events.Purged) -> None:
    apply_all(world, [events.Archived(event.task), events.Thawed(event.records)])
    world.feed.forget(event.task)
    for refused in [it for it in world.waits.refused if event.task in map(root_of, it.tasks)]:
        world.waits.refused.remove(refused)
    world.timers.compact()  # cancelled timers still hold the names of the purged task's keys
