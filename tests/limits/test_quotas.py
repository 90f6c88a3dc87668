"""The limits on what a space keeps. At each, a call that frees something still succeeds."""

import pytest

from outrider.v1 import common_pb2 as common
from tests.limits.plain import PlainCaller, accepted, limit_of

MIB = 1024 * 1024


@pytest.mark.parametrize(
    ("limits", "most"),
    [
        ("limits: {mailbox_messages: 1000}", 1_000),
        pytest.param("", 100_000, marks=[pytest.mark.integration, pytest.mark.timeout(600)]),
    ],
    ids=["configured", "default"],
)
def test_a_mailbox_takes_so_many_messages_and_then_one_for_each_that_is_acknowledged(serve, memory_cap, limits, most):
    sidecar = serve(f"mode: shadow\n{limits}", store="memory")  # so that no loop detector stops the flood
    message = {"task": "t", "agent": "a", "to": "b", "text": "News.", "tokens": 0}
    with PlainCaller(sidecar.address) as call, memory_cap(sidecar, 128):
        call.open_task(name="t", limits={"turns": 10**6})
        for start in range(0, most, 1_000):
            news = [{"send": {**message, "text": f"Item {number} is ready."}} for number in range(start, start + 1_000)]
            assert call.batch(news).all_succeeded

        over = call.send(**message).refusal
        assert (over.reason, limit_of(over)) == (
            common.REASON_MAILBOX_FULL,
            ("limits.mailbox_messages", most, most + 1),
        )
        assert call.get_task(task="t").status.spent.turns == most
        assert call.send(**{**message, "to": "c"}).allowed

        (first,) = call.receive(task="t", agent="b", max_messages=1).messages
        accepted(call.acknowledge(task="t", agent="b", ids=[first.id]))
        assert [call.send(**message).allowed for _ in range(2)] == [True, False]


def test_a_space_holds_256_mib_in_little_more_memory(serve, memory_cap):
    sidecar = serve(store="memory")
    with PlainCaller(sidecar.address) as call, memory_cap(sidecar, 256 + 128):
        call.open_task(name="t")
        hold = call.reserve(task="t", tokens=5, ttl_seconds=600).hold
        token = call.acquire_lock(key="l", ttl_seconds=600).token
        for number in range(127):
            accepted(call.put(key=str(number), data=bytes(2 * MIB)))

        over = call.put(key="last", data=bytes(2 * MIB)).refusal
        name, most, needed = limit_of(over)
        assert (over.reason, name, most) == (common.REASON_QUOTA, "limits.space_bytes", 256 * MIB)
        room = 2 * MIB - (needed - most)
        assert limit_of(call.put(key="last", data=bytes(room + 1)).refusal) == (name, most, most + 1)
        accepted(call.put(key="last", data=bytes(room)))

        growing = [
            call.put(key="more", json="1"),
            call.acquire_lock(key="more"),
            call.open_task(name="more"),
            call.reserve(task="t", tokens=1),
            call.send(task="t", agent="a", to="b", text="Hello."),
        ]
        assert {reply.refusal.reason for reply in growing} == {common.REASON_QUOTA}
        accepted(call.settle(task="t", hold=hold))
        accepted(call.release_lock(key="l", token=token))
        accepted(call.finish_task(task="t"))
        accepted(call.delete(key="0", overwrite=True))
        accepted(call.put(key="more", data=bytes(MIB)))
