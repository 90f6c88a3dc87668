"""Tells the same thing put another way from the next item of a batch, which can look just as alike."""

from outrider_core.detectors.thresholds import T
from outrider_core.native.novelty import align
from outrider_core.native.packing import unpack
from outrider_core.native.similarity import cosine
from outrider_core.native.wording import difference
from outrider_core.state.observation import Shape


def similarity(first: Shape, second: Shape) -> float:
    return cosine(unpack(first.vector), unpack(second.vector))


def has_other_figures(new: Shape, old: Shape) -> bool:
    return new.figures not in (0, old.figures)


def changes_only_substance(new: Shape, old: Shape) -> bool:
    """Do the words of substance differ, while the small words around them stay?"""
    return new.substance != old.substance and difference(new.sketch, old.sketch)[1] < 2


def changes(new: Shape, old: Shape) -> tuple[float, float, bool]:
    """How many words of substance were added and dropped, and whether the text was reworded throughout."""
    words, fillers = difference(new.sketch, old.sketch)
    growth = new.words - old.words
    words = max(words, abs(growth))
    reworded = fillers >= max(2, T.reworded_share * new.length) and not (new.start and new.start == old.start)
    return (words + growth) / 2, (words - growth) / 2, reworded


def restates(new: Shape, old: Shape, leniently: bool = False) -> bool:
    """Of two similar texts, does the later one say nothing new? In a copy, one changed word is deliberate."""
    if has_other_figures(new, old):
        return False
    added, _, reworded = changes(new, old)
    if reworded:
        return added <= T.new_word_share * (1 + leniently) * new.words
    # In code, even a changed sign is deliberate.
    return new.substance == old.substance and (new.bare == old.bare or new.sketch != old.sketch)


def swaps_values(new: Shape, old: Shape) -> bool:
    """Is one text the other with different numbers or names filled in?"""
    return (new.figures != old.figures and new.length < T.long_text) or changes_only_substance(new, old)


def exchanges_words(new: Shape, old: Shape) -> bool:
    """Do some words give way to others while the rest keep their order? A rewording moves them about."""
    added, dropped, moved = align(new.terms, old.terms)
    return bool(added and dropped and not moved)


def is_next_copy(new: Shape, old: Shape, has_new_word: bool) -> bool:
    """Is a message the other one with a deliberate change, such as another name, number or line?"""
    if new.substance == old.substance:
        return new.bare != old.bare and new.sketch == old.sketch
    added, _, moved = align(new.terms, old.terms)
    # Without a word that is new to the exchange, it must be a closer copy to count as one.
    if added > (T.template_share if has_new_word else T.stale_share) * (len(new.terms) // 2):
        return False
    same_frame = new.length == old.length and changes_only_substance(new, old)
    is_copied = not changes(new, old)[2] and (not moved or new.length >= T.long_text)
    return exchanges_words(new, old) or same_frame or is_copied


def varies(new: Shape, old: Shape) -> bool:
    """Of two similar calls, is the later one a tweak? With one value swapped for another, it is another item."""
    if new.bare == old.bare:
        return True
    if new.figures != old.figures and new.length == old.length:
        return False
    added, dropped, reworded = changes(new, old)
    return not added or not dropped or (reworded and new.figures == old.figures)


def is_same_code(new: Shape, old: Shape) -> bool:
    return bool((new.bare and new.bare == old.bare) or (new.body and new.body == old.body))


def is_barely_changed(new: Shape, old: Shape, threshold: float) -> bool:
    """Is a draft the previous one, but for its wording or a small part?"""
    if similarity(new, old) < threshold:
        return False
    added, dropped, _ = changes(new, old)
    is_touched_up = (
        new.length >= T.long_text and not swaps_values(new, old) and added + dropped <= T.new_word_share * new.words
    )
    return is_touched_up or restates(new, old)
