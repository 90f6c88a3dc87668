import math
import random
from array import array

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider_core.native import similarity
from outrider_core.native.fingerprint import fingerprint, normalise
from outrider_core.native.similarity import DIMENSIONS, MAX_DIMENSIONS, Window, cosine, unit, vectorise
from tests.reference import similarity as reference

repeatable = settings(derandomize=True, deadline=None, max_examples=200)

# A message, a light edit of it, and an unrelated message.
MESSAGES = {
    "english": (
        "The login test still fails because the token expires too early. Please fix it and send it again.",
        "The login test still fails because the token expires too soon. Please fix it and send it again!",
        "Invoice 4471 has three lines, and their total matches the purchase order from last March.",
    ),
    "chinese": (
        "登录测试仍然失败，因为令牌过期得太早。请修复这个问题，然后重新提交给我审核。",
        "登录测试依然失败，因为令牌过期得太早。请修复这个问题，然后重新提交给我审核！",
        "这张发票一共有三行，总金额与去年三月的采购订单完全一致，可以安排付款了。",
    ),
    "vietnamese": (
        "Kiểm thử đăng nhập vẫn thất bại vì mã thông báo hết hạn quá sớm. Hãy sửa lỗi rồi gửi lại cho tôi.",
        "Kiểm thử đăng nhập vẫn thất bại vì mã thông báo hết hạn quá nhanh. Hãy sửa lỗi rồi gửi lại cho tôi!",
        "Hóa đơn này có ba dòng, và tổng số tiền khớp với đơn đặt hàng từ tháng ba năm ngoái.",
    ),
    "russian": (
        "Тест входа снова падает, потому что токен истекает слишком рано. Исправьте это и пришлите заново.",
        "Тест входа опять падает, потому что токен истекает слишком рано. Исправьте это и пришлите заново!",
        "В этом счёте три строки, и их сумма совпадает с заказом на закупку за прошлый март.",
    ),
}


@pytest.fixture(params=similarity.kernels())
def each_kernel(request):
    before = similarity.kernel()
    similarity.use_kernel(request.param)
    assert similarity.kernel() == request.param
    yield
    similarity.use_kernel(before)


def likeness(one, other):
    return cosine(vectorise(normalise(one)), vectorise(normalise(other)))


def random_vector(rng, dimensions):
    return unit([rng.gauss(0, 1) for _ in range(dimensions)])


def random_words(seed, count):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(count))


@repeatable
@given(st.text(max_size=300).map(normalise) | st.binary(max_size=300))
def test_vectorise_matches_the_reference(text):
    assert vectorise(text) == reference.vectorise(text)


@pytest.mark.parametrize("size", [16_383, 16_384, 16_385, 100_001, 2**21])
def test_sampling_matches_the_reference_even_through_broken_characters(size):
    for text in (random.Random(size).randbytes(size), ("错误😀ế".encode() * size)[:size]):
        assert vectorise(text) == reference.vectorise(text)


def test_vectors_never_change():
    text = normalise(" ".join(messages[0] for messages in MESSAGES.values()))
    assert fingerprint(vectorise(text)) == 0x3C9C00C9EEA60949


def test_tiny_texts_have_unit_vectors_even_when_their_grams_cancel():
    for text in ["", *map(chr, range(0x3000))]:
        assert math.hypot(*array("f", vectorise(text.encode()))) == pytest.approx(1)


def test_tiny_texts_resemble_only_themselves():
    assert likeness("", " ") == 1
    assert likeness("OK", "ok") == pytest.approx(1)
    assert max(likeness(*pair) for pair in [("", "ok"), ("ok", "no"), ("1", "2"), ("好", "不")]) < 0.5


@pytest.mark.parametrize("language", MESSAGES)
def test_an_edit_stays_close_and_another_message_does_not(language):
    message, edited, unrelated = MESSAGES[language]
    assert likeness(message, edited) > 0.8
    assert likeness(message, unrelated) < 0.3


def test_repeated_filler_does_not_outweigh_the_content():
    message, _, unrelated = MESSAGES["english"]
    assert likeness(message + "-" * 5_000, unrelated + "-" * 5_000) < 0.3


def test_long_messages_are_judged_by_more_than_their_start():
    start, rest = random_words(0, 2_500), random_words(1, 20_000)
    assert likeness(start + rest, start + random_words(2, 20_000)) < 0.4
    assert likeness(start + rest, "Here it is again: " + start + rest) > 0.95


@repeatable
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=40).filter(any))
def test_unit_matches_the_reference_at_any_scale(floats):
    assert unit(floats) == reference.unit(floats)
    assert math.hypot(*array("f", unit(floats))) == pytest.approx(1)


@pytest.mark.parametrize("floats", [[3, 4], (3.0, 4.0), array("f", [3, 4]), np.array([3, 4], dtype=np.float32)])
def test_unit_takes_any_collection_of_numbers(floats):
    assert unit(floats) == array("f", [0.6, 0.8]).tobytes()


@pytest.mark.parametrize(
    ("floats", "cause"),
    [
        ([], "from 1 to 4096 dimensions, not 0"),
        ([1.0] * 4097, "from 1 to 4096 dimensions, not 4097"),
        ([0.0, -0.0], "all zeros"),
        ([1.0, math.nan], "element 1 .* nan"),
        ([-math.inf], "element 0 .* -inf"),
        ([10**400], "element 0 .* too large"),
    ],
)
def test_unit_names_what_is_wrong(floats, cause):
    with pytest.raises(ValueError, match=cause):
        unit(floats)


@pytest.mark.parametrize("floats", [None, "12", b"1234", [None]])
def test_unit_refuses_what_is_not_numbers(floats):
    with pytest.raises(TypeError):
        unit(floats)


@pytest.mark.usefixtures("each_kernel")
def test_every_kernel_gives_the_same_bits_for_any_dimension():
    rng = random.Random(0)
    for dimensions in [*range(1, 70), 383, 384, 385, 1536, MAX_DIMENSIONS - 1, MAX_DIMENSIONS]:
        query, *vectors = (random_vector(rng, dimensions) for _ in range(12))
        window = Window(len(vectors), dimensions)
        for vector in vectors:
            window.add(vector)
        expected = array("f", [reference.cosine(vector, query) for vector in vectors]).tobytes()
        assert array("f", window.scores(query)).tobytes() == expected
        assert array("f", [cosine(vector, query) for vector in vectors]).tobytes() == expected


def test_cosine_is_accurate_and_stays_in_range():
    rng = random.Random(0)
    for _ in range(100):
        a, b = random_vector(rng, DIMENSIONS), random_vector(rng, DIMENSIONS)
        assert cosine(a, b) == pytest.approx(np.dot(list(array("f", a)), list(array("f", b))), abs=1e-6)
        assert 0.999999 < cosine(a, a) <= 1
        assert -1 <= cosine(a, unit([-value for value in array("f", a)])) < -0.999999


def test_the_fastest_kernel_is_the_default_and_an_unknown_one_is_refused():
    with pytest.raises(ValueError, match=r"no kernel 'abacus'.*portable"):
        similarity.use_kernel("abacus")
    assert similarity.kernel() == similarity.kernels()[0]


@repeatable
@given(st.integers(1, 11), st.integers(1, 40), st.lists(st.integers(0, 9), max_size=30))
def test_a_window_matches_the_reference_as_it_grows_and_wraps(capacity, dimensions, seeds):
    window, model = Window(capacity, dimensions), reference.Window(capacity)
    for seed in seeds:
        vector = random_vector(random.Random(seed), dimensions)
        assert window.scores(vector) == model.scores(vector)
        assert window.best(vector) == model.best(vector)
        window.add(vector)
        model.add(vector)
        assert len(window) == len(model)


def test_a_window_takes_memory_only_for_what_it_holds():
    window, vector = Window(32, DIMENSIONS), vectorise(b"hello")
    assert window.nbytes == 0
    window.add(vector)
    assert len(vector) <= window.nbytes < 2 * len(vector)
    for _ in range(100):
        window.add(vector)
    assert 32 * len(vector) <= window.nbytes < 33 * len(vector)

    window.clear()
    assert (window.nbytes, len(window), window.best(vector)) == (0, 0, (-1, 0.0))
    window.add(vector)
    assert window.best(vector) == (0, pytest.approx(1))


@pytest.mark.parametrize(("capacity", "dimensions"), [(0, 4), (-1, 4), (2**62, 4), (4, 0), (4, -1), (4, 4097)])
def test_a_window_of_impossible_size_is_refused(capacity, dimensions):
    with pytest.raises(ValueError, match="from 1 to"):
        Window(capacity, dimensions)


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        unit([1]),
        unit([1, 2, 3]),
        unit([1, 2]) + b"\0",
        *(array("f", [value, 0]).tobytes() for value in (0, 2, math.nan, math.inf)),
    ],
    ids=["empty", "short", "long", "ragged", "zero", "unscaled", "nan", "infinite"],
)
def test_a_malformed_vector_is_refused_everywhere(bad):
    window, good = Window(1, 2), unit([1, 0])
    window.add(good)
    for call in (window.add, window.best, window.scores, lambda v: cosine(v, good), lambda v: cosine(good, v)):
        with pytest.raises(ValueError, match="vector"):
            call(bad)
        with pytest.raises(TypeError):
            call(None)
    assert window.scores(good) == [1.0]
