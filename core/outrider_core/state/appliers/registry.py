from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from outrider_core.state.events import Event
from outrider_core.state.world import World

Kind = TypeVar("Kind", bound=Event)
Applier = Callable[[World, Kind], None]

APPLIERS: dict[type[Event], Applier[Any]] = {}


def applies(kind: type[Kind]) -> Callable[[Applier[Kind]], Applier[Kind]]:
    def register(applier: Applier[Kind]) -> Applier[Kind]:
        APPLIERS[kind] = applier
        return applier

    return register


def apply_all(world: World, events: Iterable[Event]) -> None:
    for event in events:
        APPLIERS[type(event)](world, event)


def restore(world: World, records: Iterable[Event]) -> None:
    """Loads the records of a checkpoint or an archive."""
    world.restoring = True
    apply_all(world, records)
    world.restoring = False
