"""An attempt that was given up for lost may still arrive, after its retry has been answered."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from outrider import AsyncClient, Client
from outrider._transport.methods import BATCH
from outrider.v1.common_pb2 import REASON_LOCKED
from outrider.v1.gateway_pb2 import ReceiveRequest, ReceiveResponse
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from tests.faults.probes import call, connect


@pytest.mark.parametrize("batched", [False, True], ids=["alone", "in a batch"])
def test_a_write_that_was_refused_on_its_retry_is_not_applied_by_its_first_attempt(shared_sidecar, space, batched):
    def attempt(resent):
        envelope = {"space": space, "serial": {"lane": "a", "number": 1, "resent": resent}}
        if not batched:
            return call(channel, "put", **envelope, key="k", json="1")
        rpc = channel.unary_unary(BATCH, BatchRequest.SerializeToString, BatchResponse.FromString)
        return rpc(BatchRequest(**envelope, calls=[{"put": {"key": "k", "json": "1"}}])).results[0].put

    with connect(shared_sidecar) as channel:
        token = call(channel, "acquire_lock", space=space, key="k").token
        assert attempt(resent=True).refusal.reason == REASON_LOCKED
        call(channel, "release_lock", space=space, key="k", token=token)
        assert attempt(resent=False).refusal.reason == REASON_LOCKED
        assert not call(channel, "get", space=space, key="k").HasField("entry")


@pytest.fixture
def flaky():
    """A stand-in sidecar that fails each call once, and notes whether each attempt was marked as resent."""
    marks = []

    def answer(request, context, reply):
        marks.append(request.serial.resent)
        if len(marks) % 2:
            context.abort(grpc.StatusCode.UNAVAILABLE, "try again")
        return reply.SerializeToString()

    def batch(request, context):
        return answer(request, context, BatchResponse(results=[{"put": {}}], all_succeeded=True))

    def pipeline(requests, context):
        return (batch(request, context) for request in requests)

    def receive(request, context):
        return answer(request, context, ReceiveResponse())

    server = grpc.server(ThreadPoolExecutor(4))
    batches = {
        "Batch": grpc.unary_unary_rpc_method_handler(batch, BatchRequest.FromString),
        "Pipeline": grpc.stream_stream_rpc_method_handler(pipeline, BatchRequest.FromString),
    }
    mail = {"Receive": grpc.unary_unary_rpc_method_handler(receive, ReceiveRequest.FromString)}
    for service, methods in (("Pipeline", batches), ("Gateway", mail)):
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(f"outrider.v1.{service}Service", methods)]
        )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}", marks
    server.stop(None).wait()


async def test_both_clients_mark_their_retries_and_only_those(flaky):
    address, marks = flaky
    async with AsyncClient(address) as client:
        await client.board.put("k", 1)
        await client.task("t").agent("a").receive(wait=1)
    with Client(address) as client:
        client.task("t").agent("a").receive(wait=1)
    assert marks == [False, True] * 3
