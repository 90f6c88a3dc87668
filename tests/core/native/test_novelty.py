import pytest

from outrider_core.detectors.features import read
from outrider_core.native.novelty import align, has_new_figure, unheard
from tests.core.detectors.scripts import NOUNS


def terms(text):
    return read(text, 0).terms


def test_terms_ignore_endings_and_small_words():
    assert unheard(terms("Please collect the total"), [terms("collecting"), terms("totals")]) == (0, 0)
    assert unheard(terms("collect 17 stamps"), [terms("collect")]) == (2, 1)
    assert align(terms("red green blue pink"), terms("green red blue grey white")) == (1, 2, 1)


@pytest.mark.parametrize(("text", "is_new"), [("1 2", False), ("1 9", True), ("1 2 3 4 5", False), ("1 2 3 4 9", True)])
def test_a_new_figure_is_found_among_any_number_of_old_ones(text, is_new):
    assert has_new_figure(terms(text), [terms("1 2 3"), terms("4 5")]) == is_new


def test_a_long_text_has_the_same_sample_of_terms_in_any_order():
    words = [f"item{number}" for number in range(3_000)]
    forwards, backwards = terms(" ".join(words)), terms(" ".join(reversed(words)))
    assert 32 < len(forwards) == len(backwards) <= 128
    assert unheard(forwards, [backwards]) == (0, 0)


def test_the_one_number_in_a_long_text_stays_among_its_terms():
    text = " ".join(verb + noun for verb in ("re", "un", "de", "co") for noun in NOUNS)
    assert all(has_new_figure(terms(f"{text} {number}"), [terms(text)]) for number in range(50))
