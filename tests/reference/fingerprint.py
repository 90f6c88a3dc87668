"""What `outrider_core.native.fingerprint` computes, without its tables and slices.

The two differ only on a run of more than 32 combining marks, which the native code cuts.
"""

import re
import unicodedata

from xxhash import xxh3_64_intdigest

INVISIBLE = re.compile(
    r"[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
SURROGATE = re.compile(r"[\ud800-\udfff]")


def normalise(text: str) -> bytes:
    if text.isascii():
        text = text.lower()
    else:
        text = SURROGATE.sub("\ufffd", INVISIBLE.sub("", text))
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(text.split()).encode()


def fingerprint(normalised: bytes) -> int:
    return xxh3_64_intdigest(normalised)
