"""A caller with gRPC's default settings, which therefore fails on any reply over 4 MiB."""

import grpc

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine.operations import OPERATIONS

# Far beyond what any call needs, even on a crowded machine: it catches a stall, and is no target for speed.
DEADLINE_SECONDS = 20


class PlainCaller:
    """`caller.put(key=..., json=...)` makes that unary call and returns its response."""

    def __init__(self, address, space=""):
        self.channel, self.space = grpc.insecure_channel(address), space

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def __getattr__(self, name):
        operation = OPERATIONS[name]
        path = f"/{operation.method.containing_service.full_name}/{operation.method.name}"
        return lambda **fields: self._call(path, operation.request_type, operation.response_type, fields)

    def batch(self, calls):
        return self._call("/outrider.v1.PipelineService/Batch", BatchRequest, BatchResponse, {"calls": calls})

    def _call(self, path, request_type, response_type, fields):
        request = request_type(**{"space": self.space, **fields}).SerializeToString()
        return response_type.FromString(self.channel.unary_unary(path)(request, timeout=DEADLINE_SECONDS))


def accepted(response):
    assert not response.HasField("refusal"), response.refusal.message
    return response


def limit_of(refusal):
    """The limit's name, its value and the offending size, all of which the sentence must give too."""
    name, value, size = facts = refusal.limit.name, int(refusal.limit.value), int(refusal.limit.requested)
    assert all(fact in refusal.message for fact in (name, f"{value:,}", f"{size:,}")), refusal.message
    return facts
