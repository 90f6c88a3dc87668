"""How fast an agent may send, and to how many."""

from collections.abc import Sequence

from outrider.v1 import common_pb2 as common
from outrider_core.rules.messaging.addressing import Address
from outrider_core.rules.shared import Call, over_limit, quoted, stops
from outrider_core.settings import Profile
from outrider_core.state.events import Pace
from outrider_core.state.world import Task

PACE_SECONDS = 60.0


def check(
    call: Call, task: Task, profile: Profile, addresses: Sequence[Address], shadowed: list[common.Refusal]
) -> Pace | None:
    """An agent's sends and distinct recipients, counted over a minute that starts with its first send."""
    if profile.max_sends_per_minute is None and profile.max_fan_out is None:
        return None
    now, pace = call.world.now, task.paces.get(call.agent)
    if pace is None or pace.until <= now:
        pace = Pace(task.id, call.agent, now + PACE_SECONDS, 0, ())
    reached = (f"{address.task.id}/{address.recipient}" for address in addresses)
    recipients = tuple(dict.fromkeys([*pace.recipients, *reached])) if profile.max_fan_out else ()
    for reason, name, most, needed, what in (
        (common.REASON_RATE_LIMIT, "max_sends_per_minute", profile.max_sends_per_minute, pace.sends + 1, "sends"),
        (common.REASON_FAN_OUT_LIMIT, "max_fan_out", profile.max_fan_out, len(recipients), "recipients"),
    ):
        if most is not None and needed > most:
            counted = f"the number of {what} that {quoted(call.agent)} has this minute"
            refuse = over_limit(reason, counted, needed, name, most)
            if reason == common.REASON_RATE_LIMIT or len(addresses) <= most:  # a group too big will never fit
                refuse.refusal.retry_after = pace.until - now
            stops.enforce(call, task, refuse, shadowed)
    return Pace(task.id, call.agent, pace.until, pace.sends + 1, recipients[: (profile.max_fan_out or 0) + 1])
