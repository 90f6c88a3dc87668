"""Keeps numbers from being given out twice, even after a rewind that the store cannot reveal.

A loaded space takes its next number from the wall clock, in microseconds, and counts on from there more slowly than
that clock runs. So whatever an earlier life gave out, stored or lost, is below where a later life begins. If the clock
has ever been ahead, the stored revision is ahead of it too, and the difference is kept as a lead over the clock.
"""

from outrider_core.state.events import Numbering
from outrider_core.state.world import World

_EPOCH = 1_767_225_600  # the start of 2026
# However wrong a clock is, half of the numbers that JavaScript keeps exactly are left to count through.
_MOST = 2**52


def begin(world: World, wall: float, used_before: int) -> Numbering | None:
    """`used_before` is the highest revision of a deleted space. Returns what the next commit must record."""
    used, ticks = max(world.revision, used_before), max(int((wall - _EPOCH) * 1e6), 0)
    lead = max(world.numbering.lead, used + 1 - ticks)
    world.least_number = max(min(ticks + lead, _MOST), used + 1)
    # A caller may name the number just before one that it was given.
    world.skipped = range(world.revision + 1, world.least_number - 1) if world.revision else range(0)
    if lead == world.numbering.lead:
        return None
    world.numbering = Numbering(lead)
    return world.numbering
