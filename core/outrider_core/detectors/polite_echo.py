"""Polite echo: courtesies back and forth that add nothing."""

from outrider_core.detectors import likeness
from outrider_core.native.wording import Cue, Wording
from outrider_core.state.observation import Observation, Shape
from outrider_core.state.track import Track

_FAREWELL, _THANKS_FOR, _COMPLAINT = int(Cue.FAREWELL), int(Cue.THANKS_FOR), Cue.OBJECTION | Cue.FAILURE
# A longer message is a courtesy if it has a polite phrase for so many words of substance.
WORDS_PER_COURTESY = 8
MOST_BARE_WORDS = 3
NEW_WORD_SHARE = 0.5
# The first wordy courtesy from each side has nothing to be compared with.
UNPROVEN = 2


def is_bare(wording: Wording) -> bool:
    """Is there next to nothing in a polite message but courtesy?"""
    if wording.figures or wording.cues & _COMPLAINT or (wording.words and b"?" in wording.text):
        return False
    return wording.words <= (
        MOST_BARE_WORDS if wording.cues & _THANKS_FOR else min(wording.courtesies, MOST_BARE_WORDS)
    )


def is_wordy(wording: Wording) -> bool:
    least = 1 if wording.cues & _FAREWELL else 2
    return wording.courtesies >= least and wording.words <= WORDS_PER_COURTESY * wording.courtesies


def exchange(track: Track, sender: str, recipient: str) -> list[Observation]:
    """The unbroken run of courtesies between two agents, latest first."""
    run = []
    for seen in reversed(track.view):
        between = seen.kind == "chat" and (
            seen.broadcast or (seen.sender, seen.recipient) in ((sender, recipient), (recipient, sender))
        )
        if between and seen.courteous:
            run.append(seen)
        elif seen.progress:
            break
    return run


def streak(track: Track, sender: str, recipient: str, wording: Wording, shape: Shape) -> int:
    """How many courtesies in a row this one makes. A wordy one must take leave, or add little to the one before."""
    run = exchange(track, sender, recipient)
    if all(seen.sender == sender for seen in run):
        return 1  # an echo takes two
    count = run[0].streak + 1
    own = next((seen.shape for seen in run if seen.sender == sender), None)
    if shape.figures and (own is None or shape.figures != own.figures):
        return min(count, UNPROVEN)
    # After short courtesies, a much fuller one has something to say, however it signs off.
    in_keeping = shape.words <= 1 + 2 * max(seen.shape.words for seen in run if seen.shape)
    takes_leave = wording.cues & _FAREWELL and in_keeping and not wording.cues & _COMPLAINT
    if is_bare(wording) or takes_leave or (own is not None and likeness.restates(shape, own, NEW_WORD_SHARE)):
        return count
    return min(count, UNPROVEN)
