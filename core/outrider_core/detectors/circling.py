"""Circling: calls that shuffle the same words, and learn no more each time. The backstop for tools."""

from outrider_core.detectors import likeness
from outrider_core.native.novelty import align, unheard
from outrider_core.native.wording import Cue, Wording
from outrider_core.state.observation import Observation, Outcome, Shape
from outrider_core.state.track import Track

_SUCCESS = int(Cue.SUCCESS)
# A shorter result may only confirm that the call was carried out.
SHORTEST_CONTENT = 16
# A call reuses the words of the ones before it if at most this share of its terms is new.
NEW_TERM_SHARE = 0.33
# A run of like results that has gone on for longer without circling is a batch.
LONGEST_RUN = 8


def could_be(call: Shape, result: Wording, outcome: Outcome) -> bool:
    """Would the same result again be a disappointment? A confirmation is expected to repeat."""
    if outcome == "ok":
        return result.length >= max(SHORTEST_CONTENT, call.length) and not result.cues & _SUCCESS
    return outcome != "throttled"


def tries(track: Track, call: Observation, gist: int, outcome: Outcome) -> list[Observation]:
    """The earlier results, oldest first, of the calls that this one goes on shuffling."""
    run = _like_results(track, call, gist, outcome)
    shapes = [seen.shape for seen in (*run, call) if seen.shape is not None]
    first = len(shapes) - 1
    while first > 0 and _shuffles(shapes[first], shapes[:first], outcome):
        first -= 1
    return run[first:]


def _like_results(track: Track, call: Observation, gist: int, outcome: Outcome) -> list[Observation]:
    run: list[Observation] = []
    unanswered = {old.index for old in track.pending if old.progress and old.index != call.index}
    for old in reversed(track.view):
        alike = old.kind == "tool_result" and old.sender == call.recipient and old.outcome == outcome
        if alike and old.shape is not None and (old.gist == gist or outcome == "not_found"):
            if len(run) == LONGEST_RUN:
                return []
            run.append(old)
        elif old.kind == "chat":
            # Telling others about a failure does not mend it, but whoever writes back may have.
            if old.sender != call.sender or (old.progress and outcome == "ok"):
                break
        elif old.index in unanswered or (old.progress and old.kind != "tool_call"):
            break
    return run[::-1]


def _shuffles(call: Shape, earlier: list[Shape], outcome: Outcome) -> bool:
    if not call.terms or likeness.fills_template(call, earlier[-1]):
        return False
    # Leaving words out of a search that found nothing is the right thing to do.
    if (
        outcome in ("not_found", "exhausted")
        and call.words < earlier[-1].words
        and not align(call.terms, earlier[-1].terms)[0]
    ):
        return False
    new, figures = unheard(call.terms, [old.terms for old in earlier])
    return new <= NEW_TERM_SHARE * (len(call.terms) // 2) and not (figures and outcome != "failed")
