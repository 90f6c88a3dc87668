"""Any line is a conversation that can be replayed, or is reported by its number; the line after it is still read."""

import io
import json

from outrider_core.detectors.settings import LoopSettings
from outrider_server.cli.replay import first_stop
from outrider_server.replay.transcripts import BadLine, Transcript, read_transcripts
from outrider_server.text import printable

_CALL = {"sender": "a", "receiver": "t", "text": "{}", "kind": "tool_call", "call_id": 1, "polling": True, "at": 2.5}
_RESULT = {"sender": "t", "receiver": "a", "text": None, "kind": "tool_result", "failed": False}
_OPENAI = [
    {"role": "user", "name": "u", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": {}}}]},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
]
SEEDS = [
    json.dumps({"id": 7, "messages": messages}).encode()
    for messages in ([_CALL, _RESULT], _OPENAI, [{"sender": "a", "receiver": "group", "text": "Chào"}])
]
WORDS = [
    *b'\\ud800|\\u0000|\\u001b|null|true|NaN|1e999|[]|{}|""|\r\n|\xef\xbb\xbf|"system"|"function"'.split(b"|"),
    *b'"function_call":|"custom":|"refusal":|"Kind":|"toolCalls":'.split(b"|"),
    b"9" * 64,
]


def check(data):
    first, *others = read_transcripts(io.BytesIO(b'{"messages": []}\n%s\n{"messages": []}' % data))
    lines = data.count(b"\n") + 3
    assert (first, Transcript(f"line-{lines}", []) in others) == (Transcript("line-1", []), True)
    for found in others:
        if isinstance(found, BadLine):
            assert 1 < found.number < lines
            assert printable(found.cause).encode()
        # Said over and over, so that the detectors have something to explain.
        elif stop := first_stop(Transcript(found.id, found.utterances * 4), LoopSettings()):
            assert printable([stop.id, stop.finding.summary, *stop.evidence]).encode()
