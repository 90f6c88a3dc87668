"""Both clients over a channel that is not gRPC, and what they do when it fails."""

import asyncio
import subprocess
import sys

import pytest

from outrider import AccessDenied, Conflict, InvalidCall, OutriderError, Unavailable
from outrider._transport.channel import ChannelError
from outrider._transport.endpoint import Endpoint
from outrider._transport.methods import BATCH
from outrider.models import Put


class Relay:
    """A connector and its blocking channel. It gives each of `faults` in turn in place of the sidecar's reply."""

    address = "relay"

    def __init__(self, address):
        self.paths, self.faults = [], []
        self._inner = Endpoint(address).open_blocking()
        self.close = self._inner.close

    def open_blocking(self):
        return self

    def open_async(self):
        return AsyncRelay(self)

    def send(self, path, *rest):
        self.paths.append(path)
        reply = self._inner.send(path, *rest)
        if isinstance(reply := self.faults.pop(0) if self.faults else reply, ChannelError):
            raise reply
        return reply


class AsyncRelay:
    def __init__(self, relay):
        self._relay = relay

    async def send(self, *arguments):
        return await asyncio.to_thread(self._relay.send, *arguments)

    async def close(self):
        self._relay.close()


@pytest.fixture
def relay(shared_sidecar):
    return Relay(shared_sidecar.address)


@pytest.fixture
def client(new_client, relay, space):
    return new_client(relay, space, over=True)


def test_a_channel_is_sent_batches(client, relay):
    client.board.put("taken", 0)
    first, second, third = client.board.put_many([Put("a", 1), Put("taken", 2), Put("b", 3)])
    assert (first.value, type(second), third.value) == (1, Conflict, 3)
    assert relay.paths == [BATCH] * 2


def test_a_write_whose_replies_are_lost_is_applied_once(client, relay):
    task = client.open_task()
    relay.faults = [ChannelError(status) for status in ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED")]
    task.child()
    assert (relay.faults, task.status().descendants) == ([], 1)


@pytest.mark.parametrize(
    ("fault", "kind", "text"),
    [
        (ChannelError("PERMISSION_DENIED", "why"), AccessDenied, "^why"),
        (ChannelError("INVALID_ARGUMENT", "why"), InvalidCall, "^why"),
        (ChannelError("ABORTED", "why"), Unavailable, "ABORTED: why"),
        (ChannelError("INTERNAL", "why"), OutriderError, "INTERNAL: why"),
        (b"\xff", OutriderError, "cannot be read"),
    ],
)
def test_a_final_failure_is_raised_and_not_retried(client, relay, fault, kind, text):
    relay.faults = [fault]
    with pytest.raises(kind, match=text) as raised:
        client.board.get("k")
    assert (raised.type, len(relay.paths)) == (kind, 1)


def test_importing_and_making_clients_leaves_logging_untouched():
    program = """
import asyncio, logging, grpc
def state():
    return [(it.level, it.filters[:], it.handlers[:]) for it in (logging.root, logging.getLogger("asyncio"))]
before = state()
import outrider, outrider.adapters._shared.meter
outrider.Client(), outrider.AsyncClient()
assert state() == before, state()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
