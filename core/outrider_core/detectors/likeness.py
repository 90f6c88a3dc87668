"""Tells the same thing put another way from the next item of a batch, which can look just as alike."""

from outrider_core.native.packing import unpack
from outrider_core.native.similarity import cosine
from outrider_core.native.wording import difference
from outrider_core.state.observation import Shape

# A text is reworded, and not copied with a local change, when its fillers differ by this share of its length.
REWORDED_SHARE = 0.08
# Rewording brings in some words of substance, but no more than this share.
NEW_WORD_SHARE = 0.2
# From this many words on, a draft can change in a line or two and be barely changed.
LONG_DRAFT = 40
BARE_CHANGE_SHARE = 0.15
# How far below `text_similarity` an answer or a failing call may fall, since the other side of it repeats too.
LENIENCY = 0.15


def similarity(first: Shape, second: Shape) -> float:
    return cosine(unpack(first.vector), unpack(second.vector))


def changes(new: Shape, old: Shape) -> tuple[float, float, bool]:
    """How many words of substance were added and dropped, and whether the text was reworded throughout."""
    words, fillers = difference(new.sketch, old.sketch)
    growth = new.words - old.words
    words = max(words, abs(growth))
    reworded = fillers >= max(2, REWORDED_SHARE * new.length) and not (new.start and new.start == old.start)
    return (words + growth) / 2, (words - growth) / 2, reworded


def restates(new: Shape, old: Shape, new_word_share: float = NEW_WORD_SHARE) -> bool:
    """Of two similar texts, does the later one say nothing new? In a copy, one changed word is deliberate."""
    if new.figures not in (0, old.figures):
        return False
    added, _, reworded = changes(new, old)
    if reworded:
        return added <= new_word_share * new.words
    # In code, even a changed sign is deliberate.
    return new.substance == old.substance and (new.bare == old.bare or new.sketch != old.sketch)


def swaps_values(new: Shape, old: Shape) -> bool:
    """Is one text the other with different numbers or names filled in?"""
    if new.figures != old.figures and new.length < LONG_DRAFT:
        return True
    return new.substance != old.substance and difference(new.sketch, old.sketch)[1] < 2


def varies(new: Shape, old: Shape) -> bool:
    """Of two similar calls, is the later one a tweak? With one value swapped for another, it is another item."""
    if new.bare == old.bare:
        return True
    if new.figures != old.figures and new.length == old.length:
        return False
    added, dropped, reworded = changes(new, old)
    return not added or not dropped or (reworded and new.figures == old.figures)


def rearranges(new: Shape, old: Shape) -> bool:
    """Is a call the previous one over again, with no word or number that is new, and at most one left out?"""
    added, dropped, _ = changes(new, old)
    return (
        new.length < LONG_DRAFT
        and not added
        and dropped <= 1
        and (new.figures == old.figures or new.length != old.length)
    )


def is_same_code(new: Shape, old: Shape) -> bool:
    return bool((new.bare and new.bare == old.bare) or (new.body and new.body == old.body))


def is_same_work(new: Shape, old: Shape, threshold: float) -> bool:
    """Is a draft the previous one, but for comments, spacing or wording?"""
    return is_same_code(new, old) or (similarity(new, old) >= threshold and restates(new, old))


def is_touched_up(new: Shape, old: Shape, threshold: float) -> bool:
    """Is a long draft the previous one, but for a small part?"""
    if new.length < LONG_DRAFT or swaps_values(new, old) or similarity(new, old) < threshold:
        return False
    added, dropped, _ = changes(new, old)
    return added + dropped <= BARE_CHANGE_SHARE * new.words
