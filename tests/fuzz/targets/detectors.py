"""Native code agrees with its plain reference, and any conversation can be judged, stored and restored.

The input is texts with 0xFF between them, then 0xFE and a script: two bytes a message, which pick its text and form.
"""

import json
import math
import re
import unicodedata
from array import array

import msgspec

from outrider_core.detectors import Utterance, judge, observe_board, phrases
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native import similarity
from outrider_core.native.board import json_depth
from outrider_core.native.fingerprint import fingerprint, normalise
from outrider_core.native.packing import pack, unpack
from outrider_core.state.conversation import Conversation, Memory, Observation
from tests.reference import fingerprint as plain_fingerprint
from tests.reference import similarity as plain_similarity

_SETTINGS = LoopSettings()
_KINDS = ("chat", "chat", "tool_call", "tool_result")
_MOST_MESSAGES = 24
# Past the 16 KiB at which long texts are sampled.
_LONG_CHARACTERS = 17_000


def _seed(script, *texts):
    return b"\xff".join(text.encode() for text in texts) + b"\xfe" + bytes(script)


SEEDS = [
    _seed([0, 0, 1, 4] * 4, "def f(x):\n    return x  # attempt 2\n/* a */ // b", "Rejected: still wrong, fix line 3."),
    _seed([0, 0, 1, 4] * 5, "Thanks, goodbye!", "谢谢，再见！ Cảm ơn ＡＢＣ ß İ ﷺ e\u0301\u200b 🙂"),
    _seed(
        [0, 2, 1, 3] * 4, json.dumps({"page": 1, "idempotency_key": "9f8e7d6c"}), "429 at 2031-05-06T07:08:09Z, 1.5s"
    ),
    _seed([0, 18, 1, 3, 2, 34, 1, 3] * 2, "sleep 5", "[]", '{"id": "123e4567-e89b-12d3-a456-426614174000"}'),
    _seed([0, 64, 1, 64, 2, 72, 128, 0], "Please send the report today.", "Please send me the report.", "Send it."),
]
WORDS = [
    *(b"\xff", b"\xfe", b"\xed\xa0\x80", b"\\n", b"  #a b", b"0x1f", b"12:30", "\u0301\u0323".encode(), b"\0"),
    *(
        phrase.encode()
        for name, listed in vars(phrases).items()
        if name.isupper() and isinstance(listed, str)
        for phrase in listed.split(",")[:3]
        if 0 < len(phrase) < 16
    ),
]


def check(data):
    body, _, script = data.partition(b"\xfe")
    texts = [_decode(piece) for piece in body.split(b"\xff", 7)]
    json_depth(body)
    _check_normalising(texts[0])
    _check_kernels(body)
    _check_conversation(list(_utterances(texts, script or bytes(6))))


def _decode(piece):
    try:
        return piece.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return piece.decode(errors="surrogateescape")


def _check_normalising(text):
    normalised = normalise(text)
    assert fingerprint(normalised) == plain_fingerprint.fingerprint(normalised)
    if not _has_a_run_to_cut(text):
        assert normalised == plain_fingerprint.normalise(text)
    start = normalised[:200].decode(errors="ignore").encode()
    if start:
        assert similarity.vectorise(start) == plain_similarity.vectorise(start)


def _has_a_run_to_cut(text):
    visible = unicodedata.normalize("NFKD", plain_fingerprint.INVISIBLE.sub("", text))
    return re.search("M{30}", "".join(unicodedata.category(character)[0] for character in visible))


def _check_kernels(body):
    values = [value for value in array("f", body[: min(len(body) // 4, 70) * 4]) if math.isfinite(value)]
    if not any(values):
        return
    first, second = similarity.unit(values), similarity.unit(values[::-1])
    unpack(pack(first))
    window = similarity.Window(2, len(values))
    for vector in (first, second, first):
        window.add(vector)
    expected, chosen = plain_similarity.cosine(first, second), similarity.kernel()
    try:
        for kernel in similarity.kernels():
            similarity.use_kernel(kernel)
            assert similarity.cosine(first, second) == window.scores(first)[0] == expected
    finally:
        similarity.use_kernel(chosen)


def _utterances(texts, script):
    for index, (pick, form) in enumerate(zip(script[: 2 * _MOST_MESSAGES : 2], script[1::2], strict=False)):
        text, kind = texts[pick % 8 % len(texts)], _KINDS[form & 3]
        if pick == 128:
            text *= _LONG_CHARACTERS // (len(text) + 1)
        # Only what came through protobuf is stored, so a name is whole characters.
        name = texts[-1].encode(errors="replace").decode()
        names = ("ann", name if pick & 64 else "bob")
        sender, recipient = names[::-1] if bool(form & 4) != (kind == "tool_result") else names
        yield Utterance(
            sender,
            recipient,
            text,
            kind,
            call_id=name if pick & 32 else "",
            failed=True if form & 32 else None,
            polling=bool(form & 16),
            at=index * (900.0 if form & 128 else 1.0),
            vector=similarity.unit([9, pick & 7, *[1] * (pick >> 6)]) if form & 64 and kind == "chat" else None,
            broadcast=bool(form & 8),
        )


def _stored(value, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


def _check_conversation(utterances):
    live, replayed = Conversation(), Conversation()
    for utterance in utterances:
        finding, observation = judge(live, utterance, _SETTINGS)
        if finding:
            # These go into protobuf strings.
            "".join([finding.summary, finding.advice, *(shown.text for shown in finding.excerpts)]).encode()
        live.apply(observation)
        live.remember_vector(utterance)
        replayed.apply(_stored(observation, Observation))
    observe_board(live, "ann", "key", utterances[0].text.encode(errors="surrogatepass") if utterances else b"")
    restored = Conversation.restore(_stored(live.snapshot(), Memory))
    assert live.snapshot() == replayed.snapshot() == restored.snapshot()
    assert live.size == replayed.size == restored.size
