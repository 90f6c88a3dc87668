"""What the gateway does to every message: normalise, fingerprint and vectorise it."""

import pytest

from outrider_core.native.fingerprint import fingerprint, normalise
from outrider_core.native.similarity import vectorise
from tests.reference import fingerprint as reference_fingerprint
from tests.reference import similarity as reference_similarity

# The texts repeat, which favours the reference: it hashes each distinct n-gram once.
PARAGRAPHS = {
    "English": (
        "The login test still fails, because the session token expires before the redirect completes.\n\n"
        "I traced it to `refresh_token()` in auth/session.py, line 142, where the clock skew is subtracted twice. "
        "Please fix that, add a regression test for a slow identity provider, and send me the new diff. "
    ),
    "Chinese": (
        "登录测试仍然失败，因为会话令牌在跳转完成之前就已经过期。我查到问题出在刷新函数的第142行，"
        "时钟偏差被减去了两次。请修复这个错误，为响应缓慢的身份服务补充回归测试，然后把新的改动发给我。"
    ),
    "Vietnamese": (
        "Kiểm thử đăng nhập vẫn thất bại, vì mã phiên hết hạn trước khi chuyển hướng hoàn tất.\n\n"
        "Tôi tìm ra lỗi ở dòng 142 của hàm làm mới, nơi độ lệch đồng hồ bị trừ hai lần. "
        "Hãy sửa lỗi đó, thêm một bài kiểm thử hồi quy, rồi gửi lại bản thay đổi cho tôi. "
    ),
}

LARGE_MESSAGES = {
    "English": PARAGRAPHS["English"],
    "Chinese": PARAGRAPHS["Chinese"],
    "combining marks": "\u0301\u0323",
    "ligatures": "\ufdfa",
    "marked ligatures": "\ufdfa\u0301",
}


def native(text):
    normalised = normalise(text)
    return fingerprint(normalised), vectorise(normalised)


def reference(text):
    normalised = reference_fingerprint.normalise(text)
    return reference_fingerprint.fingerprint(normalised), reference_similarity.vectorise(normalised)


def repeated(text, size):
    encoded = text.encode()
    return (encoded * (size // len(encoded) + 1))[:size].decode(errors="ignore")


@pytest.mark.parametrize("digest", [native, reference])
@pytest.mark.parametrize("language", PARAGRAPHS)
def test_digest(benchmark, language, digest):
    benchmark.group = f"normalise, fingerprint and vectorise 1 KiB of {language}"
    benchmark(digest, repeated(PARAGRAPHS[language], 1024))


@pytest.mark.parametrize("content", LARGE_MESSAGES)
def test_largest_message(benchmark, content):
    benchmark.group = "normalise, fingerprint and vectorise 2 MiB"
    benchmark.pedantic(native, (repeated(LARGE_MESSAGES[content], 2**21),), rounds=3)


@pytest.mark.parametrize("language", PARAGRAPHS)
def test_digest_against_python(compare, language):
    text = repeated(PARAGRAPHS[language], 1024)
    assert native(text) == reference(text)
    name = f"normalise, fingerprint and vectorise 1 KiB of {language}, against Python"
    compare(name, lambda: native(text), lambda: reference(text), target=20)
