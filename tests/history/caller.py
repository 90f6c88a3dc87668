"""A client on a bare channel, which sends each request until it is answered, and records what it asked and was told."""

import asyncio
import itertools
import time
from typing import Any, NamedTuple

import grpc

from outrider._transport.channel import ChannelError
from outrider._transport.methods import BATCH, METHODS
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse

# Shorter than a freeze, so that callers give up on requests that the sidecar will still read.
ATTEMPT_SECONDS = 1.0
CHANNEL_OPTIONS = [
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
]
_PASSING = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


class BareGrpc:
    def __init__(self, address):
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self.close = self._channel.close

    async def send(self, path, request, timeout, _):
        try:
            return await self._channel.unary_unary(path)(request, timeout=timeout, wait_for_ready=True)
        except grpc.aio.AioRpcError as error:
            raise ChannelError(error.code().name, error.details()) from None


class Exchange(NamedTuple):
    name: str
    request: Any
    response: Any
    began: float
    ended: float
    attempts: int = 1


class Caller:
    def __init__(self, name, space, channels, history):
        self.name = name
        self._space, self._history = space, history
        self._channels = itertools.cycle(channels)
        self._channel = next(self._channels)
        self._numbers = itertools.count(1)

    async def alone(self, name, /, **fields):
        method = METHODS[name]
        request = method.request_type(space=self._space, **fields)
        if method.writes and not request.request_id:
            self._stamp(request)
        response, *timing = await self._insist(method.path, request, method.response_type)
        self._history.append(Exchange(name, request, response, *timing))
        return response

    async def together(self, calls):
        batch = BatchRequest(space=self._space, calls=[{name: fields} for name, fields in calls])
        self._stamp(batch)
        reply, *timing = await self._insist(BATCH, batch, BatchResponse)
        responses = []
        for (name, _), call, result in zip(calls, batch.calls, reply.results, strict=True):
            assert result.HasField(name), result
            responses.append(getattr(result, name))
            self._history.append(Exchange(name, getattr(call, name), responses[-1], *timing))
        return responses

    def _stamp(self, request):
        request.serial.lane, request.serial.number = self.name, next(self._numbers)

    async def _insist(self, path, request, response_type):
        began = time.monotonic()
        for attempt in itertools.count(1):
            try:
                reply = await self._channel.send(path, request.SerializeToString(), ATTEMPT_SECONDS, "")
                return response_type.FromString(reply), began, time.monotonic(), attempt
            except ChannelError as error:
                if error.status not in _PASSING:
                    raise
            if hasattr(request, "serial") and request.serial.lane:
                request.serial.resent = True
            self._channel = next(self._channels)
            await asyncio.sleep(0.02)
        raise AssertionError
