"""The batch scanner stays inside any bytes, and what it reads has the effect of what protobuf reads."""

from contextlib import suppress

from google.protobuf.message import DecodeError

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine.dispatch import command_at
from outrider_core.engine.space import Lookup
from outrider_core.fastpath.wire import scan
from tests.core.harness import Harness


def _prepared():
    harness = Harness()
    harness.open_task(name="t", limits={"tokens": 1_000})
    return harness, harness.reserve(task="t", agent="a", tokens=100).hold


_WHO = {"task": "t", "agent": "a", "handle": "h"}
_CALLS = [
    {"put": {"key": "k", "json": '{"đ": [1]}'}},
    {"put": {**_WHO, "key": "k", "data": b"\xff\0", "overwrite": True}},
    {"put": {**_WHO, "key": "k", "json": "1", "if_version": 3}},
    {"reserve": {**_WHO, "tokens": 300, "ttl_seconds": 0.5}},
    {"settle": {**_WHO, "hold": _prepared()[1], "tokens": 40}},
    {"get": {"key": "k"}},
]
SEEDS = [BatchRequest(space="s", calls=calls).SerializeToString() for calls in (*([call] for call in _CALLS), _CALLS)]
WORDS = [
    b"\x1a\0",
    b"\x9a\x80\0",
    b"\x80\0",
    b"\xff" * 9 + b"\x01",
    b"\x80" * 9 + b"\x02",
    b"\x50\0",
    b"\x58\0",
    b"\x42\0",
]


def check(data):
    try:
        batch = BatchRequest.FromString(data)
    except DecodeError:
        with suppress(UnicodeDecodeError):
            scan(data)
        return
    if (found := scan(data)) is None:
        return
    assert len(found) == len(batch.calls)
    # The others go to their handlers whatever the scanner does.
    for index in reversed(range(len(found))):
        if found[index] is None:
            del found[index], batch.calls[index]
    if found:
        batch.ClearField("serial")
        assert _effect(batch, found) == _effect(batch, [command_at(batch, index) for index in range(len(found))])


def _effect(batch, commands):
    space = _prepared()[0].space
    reply = space.apply_batch(batch, commands, Lookup(dict.fromkeys(space.missing(commands))))
    return BatchResponse.FromString(reply), space.take_commit()
