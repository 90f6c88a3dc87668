"""Stalls: talk that is put in ever new ways, but brings hardly any new words. The backstop for chat."""

from outrider_core.detectors import likeness, polling
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.suspicion import Suspicion
from outrider_core.native.novelty import has_new_figure, unheard
from outrider_core.state.observation import Observation, Shape
from outrider_core.state.track import Track

# Outside a group, a message is news if it is less like each of its sender's own than this.
OWN_SIMILARITY = 0.25
# A message with a greater share of new terms is news, and ends a stall.
NEWS_SHARE = 0.6
# A run of other messages is a stall if their shares average no more than this.
STALE_SHARE = 0.35
# Taking up the other side's words is what an answer does, so each counts as this much of a new word.
BORROWED_WEIGHT = 0.5
# A message with fewer terms is a name, a choice or a verdict, however familiar its words.
FEWEST_TERMS = 3
# A stall is weaker evidence than a near repeat, so it gets this many more rounds.
EXTRA_ROUNDS = 1


def novelty(track: Track, shape: Shape, broadcast: bool, refuses_again: bool) -> float:
    """The share of a new message's terms that the latest messages lack; or 1 if it is news."""
    if shape.figures and has_new_figure(shape.terms, track.heard):
        return 1.0
    new, total = unheard(shape.terms, track.heard)[0], len(shape.terms) // 2
    if new > NEWS_SHARE * total or total < FEWEST_TERMS:
        return 1.0
    own = [old.shape for old in track.said if old.shape is not None]
    borrowed = 0 if broadcast else max(unheard(shape.terms, [old.terms for old in own])[0] - new, 0)
    # A copy with one word changed is the next of a batch, unless it turns down a request that was no news.
    if not refuses_again and any(likeness.is_next_copy(shape, old, new + borrowed > 0) for old in reversed(own)):
        return 1.0
    share = (new + BORROWED_WEIGHT * borrowed) / total
    return share if share <= NEWS_SHARE else 1.0


def suspect(track: Track, seen: Observation, settings: LoopSettings) -> Suspicion | None:
    """How many rounds have said the same: one as news, and one for every two stale messages since."""
    run = exchange(track, seen)
    own = sum(old.sender == seen.sender for old in run)
    # Each member of a group may agree once, as in a vote. And without a rewording, the exact rules decide.
    if own < 2 or not any(old.progress for old in run) or polling.is_waiting(track, seen, run[-1]):
        return None
    rounds = max(1 + (len(run) + 1) // 2, own)
    return Suspicion("near_repeat", rounds, settings.near_repeats + EXTRA_ROUNDS, run[-1].index, stalled=True)


def exchange(track: Track, seen: Observation) -> list[Observation]:
    """The longest stall that ends with `seen`, between two agents or in their group. The latest comes first."""
    run, pair, news_at = [seen], {seen.sender, seen.recipient}, track.news_since()
    total, length = seen.novelty, 1
    for old in reversed(track.view):
        if old.index <= news_at:
            break
        if old.novelty < 1 and (old.broadcast or {old.sender, old.recipient} == pair):
            run.append(old)
            total += old.novelty
            if total <= STALE_SHARE * len(run):
                length = len(run)
    return run[:length]
