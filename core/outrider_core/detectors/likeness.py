"""Tells the same thing put another way from the next item of a batch, which can look just as alike."""

from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.novelty import align
from outrider_core.native.packing import unpack
from outrider_core.native.similarity import cosine
from outrider_core.native.wording import difference
from outrider_core.state.observation import Shape

# A text is reworded, and not copied with a local change, when its fillers differ by this share of its length.
REWORDED_SHARE = 0.08
# Rewording brings in some words of substance, but no more than this share.
NEW_WORD_SHARE = 0.2
# The same, where the other side of the exchange is known to repeat.
LENIENT_WORD_SHARE = 2 * NEW_WORD_SHARE
# From this many words on, a draft can change in a line or two and be barely changed.
LONG_DRAFT = 40
BARE_CHANGE_SHARE = 0.15
# How far below `text_similarity` an answer or a failing call may fall, since the other side of it repeats too.
LENIENCY = 0.15
# The values that are filled into a template make up at most this share of its terms.
TEMPLATE_VALUE_SHARE = 0.7
# Without a word that is new to the exchange, a text must be a closer copy to count as one.
KNOWN_VALUE_SHARE = 0.4


def similarity(first: Shape, second: Shape) -> float:
    return cosine(unpack(first.vector), unpack(second.vector))


def lenient_threshold(settings: LoopSettings) -> float:
    return settings.text_similarity - LENIENCY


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
    reworded = fillers >= max(2, REWORDED_SHARE * new.length) and not (new.start and new.start == old.start)
    return (words + growth) / 2, (words - growth) / 2, reworded


def restates(new: Shape, old: Shape, new_word_share: float = NEW_WORD_SHARE) -> bool:
    """Of two similar texts, does the later one say nothing new? In a copy, one changed word is deliberate."""
    if has_other_figures(new, old):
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
    return changes_only_substance(new, old)


def exchanges_words(new: Shape, old: Shape) -> bool:
    """Do some words give way to others while the rest keep their order? A rewording moves them about."""
    added, dropped, moved = align(new.terms, old.terms)
    return bool(added and dropped and not moved)


def fills_template(new: Shape, old: Shape) -> bool:
    """Is one text the other with different values, of any length?"""
    if exchanges_words(new, old):
        return True
    # Values can also trade places, or hide in a word's ending or outside the sample of terms.
    same_frame = new.length == old.length and changes_only_substance(new, old)
    return same_frame or (new.figures != old.figures and new.words == old.words)


def is_next_copy(new: Shape, old: Shape, has_new_word: bool) -> bool:
    """Is a message the other one with a deliberate change, such as another name, number or line?"""
    if new.substance == old.substance:
        return new.bare != old.bare and new.sketch == old.sketch
    added, _, moved = align(new.terms, old.terms)
    if added > (TEMPLATE_VALUE_SHARE if has_new_word else KNOWN_VALUE_SHARE) * (len(new.terms) // 2):
        return False
    return fills_template(new, old) or (not changes(new, old)[2] and (not moved or new.length >= LONG_DRAFT))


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
