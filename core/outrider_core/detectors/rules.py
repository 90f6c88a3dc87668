"""The rules. Each looks at one step by itself, and gives a count and the count at which it is refused."""

from collections.abc import Callable
from itertools import takewhile

from msgspec import Struct

from outrider_core.detectors.history import exchange, is_waiting, last_result
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.thresholds import T
from outrider_core.detectors.tools import NOTHING
from outrider_core.detectors.types import Reason, Step
from outrider_core.state.observation import Observation
from outrider_core.state.track import LONGEST_CYCLE, Track


class Suspicion(Struct, frozen=True, gc=False):
    reason: Reason
    count: int
    limit: int | None  # the count that is refused; None only ever warns
    start: int = -1  # the index at which its evidence begins, where the rule knows that
    wording: str = ""  # names its summary and advice, if the reason's own do not fit

    @property
    def stops(self) -> bool:
        return self.limit is not None and self.count >= self.limit

    @property
    def warns(self) -> bool:
        return self.limit is None or self.count >= max(self.limit - 1, 2)


def _with_room(limit: int, is_doubtful: bool) -> int:
    return 2 * limit + 1 if is_doubtful else limit


def overdue(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    """Polling is limited by time and not by a count. A warning is given in the last fifth of that time."""
    waited, deadline = step.now - step.seen.since, settings.polling_deadline
    if waited < 0.8 * deadline:
        return None
    return Suspicion("polling_deadline", int(waited), 0 if waited > deadline else None)


def polite_echo(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    return Suspicion("polite_echo", step.seen.streak, settings.courtesies) if step.seen.courteous else None


def ping_pong(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    seen = step.seen
    return Suspicion("ping_pong", seen.streak, settings.rejections) if seen.objection and not seen.courteous else None


def cycle(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    """Which lap this step begins or continues. The first was all new, so only later ones must lack progress."""
    view, since, topic = track.view, track.stalled_since(), step.seen.topic
    if step.earlier is None or view[-1].index <= since:
        return None
    topics = [topic, *(seen.topic for seen in reversed(view))]
    laps, period = 2, 0
    for length in range(1, min(2 * LONGEST_CYCLE, len(view)) + 1):
        if view[-length].index <= since:
            break
        if topics[length] == topic:
            matching = 1
            while matching + length < len(topics) and topics[matching] == topics[matching + length]:
                matching += 1
            if (lap := 2 + (matching - 1) // length) > laps:
                laps, period = lap, length
    if not period:
        return None
    limit = settings.repeats if step.seen.act in track.latest else settings.near_repeats
    has_room = step.seen.doubtful and _is_one_call(track, step.seen, view[-period].index)
    return Suspicion("cycle", laps, _with_room(limit, has_room), view[-period].index)


def _is_one_call(track: Track, seen: Observation, start: int) -> bool:
    since = takewhile(lambda it: it.index >= start, reversed(track.view))
    return all(it.act == seen.act or it.kind == "chat" for it in since)


def repeat(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    """A call whose result only confirms it may repeat more often.

    If other calls come in between, it still gets a warning at the usual count, since a cycle may be forming.
    """
    if step.earlier is None:
        return None
    seen, start = step.seen, step.earlier.index
    between = takewhile(lambda it: it.index > start, reversed(track.view))
    has_room = seen.doubtful and all(it.doubtful for it in between if it.kind == "tool_result")
    if has_room and seen.count == settings.repeats - 1 > 1 and not _is_one_call(track, seen, start):
        return Suspicion("repeat", seen.count, None)
    return Suspicion("repeat", seen.count, _with_room(settings.repeats, has_room))


def near_repeat(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    """Finding nothing is weaker evidence than failing, so it gets one more try."""
    seen = step.seen
    if seen.near_count <= seen.count:
        return None
    return Suspicion("near_repeat", seen.near_count, settings.near_repeats + (seen.outcome in NOTHING))


def stall(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    """Talk that is put in ever new ways, but brings hardly any new words."""
    seen = step.seen
    if seen.novelty > T.stale_share:
        return None
    news_at, run, total, length = track.news_since(), [seen], seen.novelty, 1
    for old in takewhile(lambda it: it.index > news_at, exchange(track, seen)):
        if old.novelty < 1:
            run.append(old)
            total += old.novelty
            length = len(run) if total <= T.stale_share * len(run) else length
    del run[length:]
    own = sum(old.sender == seen.sender for old in run)
    # Each member of a group may agree once, as in a vote. And without a rewording, the exact rules decide.
    if own < 2 or not any(old.progress for old in run) or is_waiting(track, seen, run[-1]):
        return None
    rounds = max(1 + (len(run) + 1) // 2, own)
    return Suspicion("near_repeat", rounds, settings.near_repeats + T.stall_rounds, run[-1].index, "stall")


def nothing_new(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    """Calls that need not be alike, whose results show the agent no line that it has not seen."""
    seen = step.seen
    if seen.stale < 2 or seen.stale == getattr(last_result(track), "stale", 0):
        return None
    results = (it for it in (seen, *reversed(track.view)) if it.kind == "tool_result")
    start = min(it.answers for it in takewhile(lambda it: it.stale, results))
    return Suspicion("near_repeat", seen.stale, T.stale_factor * settings.near_repeats, start, "nothing_new")


def fruitless(step: Step, track: Track, settings: LoopSettings) -> Suspicion | None:
    seen = step.seen
    is_due = seen.streak and seen.streak % (settings.near_repeats + 1) == 0 and step.earlier and step.earlier.progress
    return Suspicion("near_repeat", seen.streak, None, wording="fruitless") if is_due else None


Rule = Callable[[Step, Track, LoopSettings], Suspicion | None]

# For each kind of step, the most specific first.
RULES: dict[str, tuple[Rule, ...]] = {
    "waiting": (overdue,),
    "chat": (polite_echo, ping_pong, cycle, repeat, near_repeat, stall),
    "tool_call": (cycle, repeat),
    "tool_result": (near_repeat, nothing_new, fruitless),
}
