import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider_core.native.fingerprint import fingerprint, normalise
from tests.reference import fingerprint as reference

repeatable = settings(derandomize=True, deadline=None, max_examples=300)

VIETNAMESE = "Việc kiểm thử đã thất bại, hãy sửa lỗi rồi gửi lại. "
# Marks, jamo, half-width kana, letters that fold to several, odd spaces, invisibles and a surrogate.
AWKWARD = (
    "aEeİßǰΐΣςᾳ각ｶﾞ…ﷺ错，😀 \n\u00a8\u0301\u0302\u0323\u0345\u0f73\u09c7\u09be"
    "\u1100\u1161\u11a8\u0085\u00a0\u2028\u3000\u200b\u200d\ufe0f\ud800"
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \t\r\n", ""),
        ("\u200b \u3000", ""),
        ("  Please   REVIEW\n\tthe draft. ", "please review the draft."),
        ("Straße", "strasse"),
        ("测试失败，请重试１次。", "测试失败,请重试1次。"),
        ("ĐÃ SỬA LỖI", "đã sửa lỗi"),
        ("re\u200btry \u200d now\ufeff", "retry now"),
        ("e\u200b\u0301", "é"),
        ("a\ud800b\udfff", "a\ufffdb\ufffd"),
        ("a\0b", "a\0b"),
    ],
)
def test_a_text_is_brought_to_its_normal_form(text, expected):
    assert normalise(text) == expected.encode()


@repeatable
@given(st.text(st.characters(max_codepoint=127), max_size=200) | st.text("aZ \n", min_size=30, max_size=200))
def test_ascii_matches_the_reference(text):
    assert normalise(text) == reference.normalise(text)


def test_ascii_blocks_match_the_reference_for_every_byte_in_every_position():
    for code in range(128):
        for position in range(50):
            for run in (1, 2):
                text = "X" * position + chr(code) * run + "Y" * (49 - position)
                assert normalise(text) == reference.normalise(text)


@repeatable
@given(st.lists(st.text(max_size=16) | st.text(list(AWKWARD), max_size=16), max_size=20))
def test_any_text_matches_the_reference(pieces):
    text = "a".join(pieces)
    assert normalise(text) == reference.normalise(text)


def test_every_character_matches_the_reference_alone_marked_and_decomposed():
    assigned = [chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code)) not in ("Cn", "Co")]
    for character in assigned:
        for text in {f"A{character}", f"{character}\u0323\u3099", unicodedata.normalize("NFD", character)}:
            assert normalise(text) == reference.normalise(text), ascii(text)


@pytest.mark.parametrize("sentence", [VIETNAMESE, "테스트가 실패했습니다. "])
def test_composed_and_decomposed_agree_wherever_the_slices_fall(sentence):
    for shift in range(300):
        text = "ß" * shift + sentence * 12
        composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
        assert normalise(composed) == normalise(decomposed) == reference.normalise(text)


def test_a_long_run_of_marks_is_sorted_in_short_pieces():
    # Sorting the whole run would take quadratic time.
    assert normalise("\u0301\u0323" * 40_000) == (("\u0323" * 16 + "\u0301" * 16) * 2_500).encode()


@pytest.mark.parametrize("marks", ["\u0301\u0323", "\u0301\u200b\u0323", "\u0f73", "\uff9e\u0301"])
def test_a_long_run_of_marks_is_cut_alike_wherever_it_starts(marks):
    run = "x" + marks * 200
    for shift in range(200):
        assert normalise("ß" * shift + run) == b"ss" * shift + normalise(run)


@pytest.mark.parametrize("sentence", ["The TEST  failed.\n", "测试失败，请重试。", VIETNAMESE])
def test_a_message_of_the_largest_size_matches_the_reference(sentence):
    text = sentence * (2**21 // len(sentence.encode()))
    assert normalise(text) == reference.normalise(text)


def test_fingerprints_never_change():
    assert fingerprint(b"") == 0x2D06800538D394C2
    assert fingerprint(normalise("Please review the draft.")) == 0xF6050D581E216723
    assert fingerprint(normalise(VIETNAMESE * 40 + "测试失败，请重试。")) == 0xDF113E1DFBC4CF5D


def test_messages_that_share_a_long_start_or_end_differ():
    shared = "All work and no play. " * 45_000
    texts = [shared + "yes", shared + "no", shared + "yes" + shared, shared + "yet" + shared, "no" + shared]
    assert len({fingerprint(normalise(text)) for text in texts}) == len(texts)


@pytest.mark.parametrize(("one", "other"), [("bán", "bàn"), ("买入", "卖出"), ("page 1", "page 2"), ("a b", "ab")])
def test_small_differences_of_meaning_survive(one, other):
    assert fingerprint(normalise(one)) != fingerprint(normalise(other))


@pytest.mark.parametrize(
    ("function", "argument"), [(normalise, None), (normalise, b"text"), (fingerprint, None), (fingerprint, "text")]
)
def test_wrong_types_are_refused(function, argument):
    with pytest.raises(TypeError):
        function(argument)
