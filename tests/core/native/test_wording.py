import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider_core.detectors.features import CALL_NOISE, CHAT_NOISE, LEXICON, PAGING, RESULT_NOISE, read
from outrider_core.native.wording import Cue, Lexicon, difference


@pytest.mark.parametrize(
    ("text", "noise", "kept"),
    [
        ("Attempt 12 of job 7", CHAT_NOISE, "attempt  of job 7"),
        ("Meet at 14:30", CHAT_NOISE, "meet at 14:30"),
        ('{"id": 5, "idempotency_key": "k"}', CALL_NOISE, '{"id": 5, "idempotency_key": ""}'),
        ("list(page=3, team=4)", PAGING, "list(page=, team=4)"),
        ("3 failed in 0.52s", RESULT_NOISE, "3 failed in ."),
        ("x-request-id: 77, rows: 9", RESULT_NOISE, "x-request-id: , rows: 9"),
        ("saved customer1234 as 9f8e7d6c5b", RESULT_NOISE, "saved customer1234 as "),
        ("backfilled 2026-01-02", RESULT_NOISE, "backfilled 2026-01-02"),
    ],
)
def test_only_noise_is_cut(text, noise, kept):
    assert read(text, noise).text.decode() == kept


def test_a_longer_phrase_hides_its_words():
    assert read("No problem", 0).cues == Cue.COURTESY
    assert read("You’re welcome", 0).courtesies == 1
    assert not read("Not approved", 0).cues & Cue.APPROVAL


def test_sketches_cancel_what_long_texts_share():
    shared = " ".join(f"word{number}" for number in range(5_000))
    first, second = (read(f"{shared} {ending}", 0).sketch for ending in ("the red door", "blue door"))
    assert difference(first, second) == (2, 1)


def test_stored_digests_never_change():
    wording = read("Order 66 shipped, 订单已发货", 0)
    assert (wording.figures, wording.substance) == (1559551233, 1815530900)


@given(st.binary(max_size=3_000))
def test_any_bytes_can_be_read(data):
    assert LEXICON.read(data, 0).text == data
    assert len(LEXICON.read(data, RESULT_NOISE | PAGING).text) <= len(data)


@pytest.mark.parametrize("phrase", [b"", b"!", b"one two three four five six seven"])
def test_a_phrase_that_could_never_match_is_refused(phrase):
    with pytest.raises(ValueError, match="no place"):
        Lexicon([(phrase, Cue.FILLER)])


@given(st.text("abz{`'1é", min_size=1, max_size=20))
def test_a_word_reads_the_same_near_the_end_of_a_text(word):
    assert read(word, 0).sketch == read(word + " ." * 20, 0).sketch
