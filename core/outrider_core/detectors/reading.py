"""Turns a message's text into what the detectors compare."""

from functools import lru_cache

from xxhash import xxh3_64_intdigest

from outrider_core.detectors import phrases
from outrider_core.native.comments import strip_comments
from outrider_core.native.fingerprint import fingerprint, normalise
from outrider_core.native.packing import pack
from outrider_core.native.similarity import vectorise
from outrider_core.native.wording import Cue, Lexicon, Wording
from outrider_core.state.observation import Shape

EXCERPT_BYTES = 200
SHORTEST_BODY = 200
START_BYTES = 200

_LISTS = (
    (Cue.FILLER, phrases.FILLERS),
    (Cue.COURTESY, phrases.COURTESIES),
    (Cue.COURTESY | Cue.FAREWELL, phrases.FAREWELLS),
    (Cue.COURTESY | Cue.THANKS_FOR, phrases.THANKS_FOR),
    (Cue.OBJECTION, phrases.OBJECTIONS),
    (Cue.OBJECTION | Cue.REFUSAL, phrases.REFUSALS),
    (Cue.APPROVAL, phrases.APPROVALS),
    (Cue.FAILURE, phrases.FAILURES),
    (Cue.SUCCESS, phrases.SUCCESSES),
    (Cue.NOT_FOUND, phrases.NOT_FOUND),
    (Cue.EXHAUSTED, phrases.EXHAUSTED),
    (Cue.THROTTLED, phrases.THROTTLED),
    (Cue.PAUSE, phrases.PAUSES),
    (Cue.DRAW, phrases.DRAWS),
    (Cue.FILLER, phrases.COUNTDOWNS),
    (Cue.COUNTER, phrases.COUNTERS),
    (Cue.COUNTED, phrases.COUNTED),
    (Cue.RETRY_KEY, phrases.RETRY_KEYS),
    (Cue.POSITION, phrases.POSITIONS),
    (Cue.RECEIPT, phrases.RECEIPTS),
    (Cue.DURATION, phrases.DURATIONS),
)
LEXICON = Lexicon((normalise(phrase), cue) for cue, listed in _LISTS for phrase in listed.split(","))

# The values that do not count, in each kind of message.
CHAT_NOISE = Cue.COUNTER | Cue.COUNTED
CALL_NOISE = int(Cue.RETRY_KEY)
PAGING = Cue.POSITION | Cue.COUNTER
RESULT_NOISE = Cue.COUNTER | Cue.COUNTED | Cue.RETRY_KEY | Cue.RECEIPT | Cue.DURATION
DRAWN_NOISE = RESULT_NOISE & ~Cue.RECEIPT

# A longer call that mentions sleeping is more likely to be writing code than running it.
LONGEST_COMMAND = 32


def read(text: str, noise: int) -> Wording:
    return LEXICON.read(normalise(text), noise)


def intent(tool: str, call: Wording) -> int:
    """The cues that say what a call does, from its tool's name and, if they are short, its arguments."""
    return _name_cues(tool) | (call.cues if call.length <= LONGEST_COMMAND else 0)


@lru_cache(maxsize=256)
def _name_cues(tool: str) -> int:
    return read(tool, 0).cues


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
        if len(code) >= SHORTEST_BODY and ("# " in rest or "// " in rest or "/* " in rest):
            body = fingerprint(code)
    text = wording.text
    start = fingerprint(text[:START_BYTES]) if len(text) > START_BYTES else 0
    vector = pack(vectorise(text))
    length, words, substance, figures = wording.length, wording.words, wording.substance, wording.figures
    return Shape(vector, wording.sketch, length, words, substance, figures, start, bare, body, wording.terms)


def excerpt_of(text: str) -> str:
    start = text[:EXCERPT_BYTES]
    return start if start.isascii() else start.encode("utf-8", "replace")[:EXCERPT_BYTES].decode("utf-8", "ignore")
