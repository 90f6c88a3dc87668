"""Turns a message's text into what the detectors compare. Nothing here looks at any other message."""

import re
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from outrider_core.detectors import phrases
from outrider_core.detectors.thresholds import T
from outrider_core.native.comments import strip_comments
from outrider_core.native.fingerprint import fingerprint, normalise
from outrider_core.native.packing import pack
from outrider_core.native.similarity import vectorise
from outrider_core.native.wording import Cue, Lexicon, Wording
from outrider_core.state.observation import Outcome, Shape

OPENING_BYTES = 200

LEXICON = Lexicon((normalise(phrase), cue) for cue, listed in phrases.LISTS for phrase in listed.split(","))

# The values that do not count, in each kind of message.
CHAT_NOISE = Cue.COUNTER | Cue.COUNTED
CALL_NOISE = int(Cue.RETRY_KEY)
PAGING = Cue.POSITION | Cue.COUNTER
RESULT_NOISE = Cue.COUNTER | Cue.COUNTED | Cue.RETRY_KEY | Cue.RECEIPT | Cue.DURATION

_THROTTLED, _SUCCESS, _FAILURE, _NOT_FOUND, _EXHAUSTED = map(
    int, (Cue.THROTTLED, Cue.SUCCESS, Cue.FAILURE, Cue.NOT_FOUND, Cue.EXHAUSTED)
)
# An empty list of warnings or errors is good news.
_EMPTY_LIST = re.compile(rb'(?<!ings":)(?<!ings": )(?<!rors":)(?<!rors": )\[ ?\]')
_FILLED_LIST = re.compile(rb"\[ ?[^ \]]")
_ERROR_STATUS = re.compile(rb"(?:http[ /.\d]* |\W*(?:status|code|status_code)\W+)?[45][0-2]\d\b(?:\W*$| [a-z]|[,:])")


def read(text: str, noise: int) -> Wording:
    return LEXICON.read(normalise(text), noise)


def intent(tool: str, call: Wording) -> int:
    """The cues that say what a call does. A long one that mentions sleeping is writing code, not running it."""
    return name_of_tool(tool).cues | (call.cues if call.length < T.long_text else 0)


@lru_cache(maxsize=256)
def name_of_tool(tool: str) -> Wording:
    return read(tool.replace("_", " "), 0)


def digest(scope: str, text: bytes) -> int:
    """The fingerprint of a text, made different for each scope."""
    return xxh3_64_intdigest(scope.encode("utf-8", "replace"), fingerprint(text))


def shape_of(wording: Wording, draft: str | None) -> Shape:
    """`draft` is the original text, if it could be code."""
    bare = body = 0
    if draft is not None:
        heading, _, rest = draft.partition("\n")
        code = strip_comments(rest)
        bare = xxh3_64_intdigest(strip_comments(heading), fingerprint(code))
        if len(code) >= OPENING_BYTES and ("# " in rest or "// " in rest or "/* " in rest):
            body = fingerprint(code)
    text = wording.text
    start = fingerprint(text[:OPENING_BYTES]) if len(text) > OPENING_BYTES else 0
    vector = pack(vectorise(text))
    length, words, substance, figures = wording.length, wording.words, wording.substance, wording.figures
    return Shape(vector, wording.sketch, length, words, substance, figures, start, bare, body, wording.terms)


def excerpt_of(text: str) -> str:
    start = text[:OPENING_BYTES]
    return start if start.isascii() else start.encode("utf-8", "replace")[:OPENING_BYTES].decode("utf-8", "ignore")


def is_for_a_machine(text: str) -> bool:
    """Is this chat a command or its output, as from an agent that uses no function calling?"""
    return text.startswith(("{", "<")) or "```" in text


def outcome_of(wording: Wording, failed: bool | None) -> Outcome:
    """Only the opening words count: further in, `error` is more likely to be the content of a file."""
    cues = wording.opening_cues
    is_short = len(text := wording.text) <= T.short_result
    if cues & _THROTTLED and failed is not False and (is_short or failed or cues & _FAILURE):
        return "throttled"
    if failed or (failed is None and cues & _FAILURE and not cues & _SUCCESS):
        return "failed"
    if cues & _NOT_FOUND:
        return "not_found"
    if not is_short:
        return "ok"
    if cues & _EXHAUSTED or text in (b"{}", b"null") or (_EMPTY_LIST.search(text) and not _FILLED_LIST.search(text)):
        return "exhausted"
    return "failed" if failed is None and _ERROR_STATUS.match(text) else "ok"
