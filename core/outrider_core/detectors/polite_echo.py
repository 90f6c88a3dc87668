"""Polite echo: courtesies back and forth that add nothing."""

from outrider_core.detectors import likeness
from outrider_core.native.wording import Wording
from outrider_core.state.observation import Observation, Shape
from outrider_core.state.track import Track

# A longer message is a courtesy if it has a polite phrase for so many words of substance, and few of those are new.
WORDS_PER_COURTESY = 8
NEW_WORD_SHARE = 0.5
# The first wordy courtesy from each side has nothing to be compared with.
UNPROVEN = 2


def is_bare(wording: Wording) -> bool:
    """Is there next to nothing in it but courtesy?"""
    return (
        not wording.figures and wording.words <= wording.courtesies and (wording.courtesies > 0 or not wording.length)
    )


def is_wordy(wording: Wording) -> bool:
    return wording.courtesies >= 2 and wording.words <= WORDS_PER_COURTESY * wording.courtesies


def exchange(track: Track, sender: str, recipient: str) -> list[Observation]:
    """The unbroken run of courtesies between two agents, latest first."""
    run = []
    for seen in reversed(track.view):
        between = seen.kind == "chat" and (
            seen.broadcast or (seen.sender, seen.recipient) in ((sender, recipient), (recipient, sender))
        )
        if between and seen.courteous:
            run.append(seen)
        elif between or seen.progress:
            break
    return run


def streak(track: Track, sender: str, recipient: str, shape: Shape, bare: bool) -> int:
    """How many courtesies in a row this one makes."""
    run = exchange(track, sender, recipient)
    count = run[0].streak + 1 if run else 1
    if all(seen.sender == sender for seen in run):
        return 1  # an echo takes two
    own = next((seen.shape for seen in run if seen.sender == sender), None)
    return count if bare or (own is not None and _adds_little(shape, own)) else min(count, UNPROVEN)


def _adds_little(new: Shape, old: Shape) -> bool:
    added, _, reworded = likeness.changes(new, old)
    return new.figures == old.figures and added <= (NEW_WORD_SHARE * new.words if reworded else 0)
