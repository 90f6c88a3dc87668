"""The sidecar as generated stubs see it, on a channel with gRPC's default limits."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from outrider.v1 import board_pb2 as board
from outrider.v1 import common_pb2 as common
from outrider.v1 import locks_pb2 as locks
from outrider.v1.board_pb2_grpc import BoardServiceStub
from outrider.v1.locks_pb2_grpc import LockServiceStub
from outrider.v1.pipeline_pb2 import BatchRequest
from outrider.v1.pipeline_pb2_grpc import PipelineServiceStub
from outrider_core.engine.operations import OPERATIONS
from outrider_core.settings import MIB
from tests.support import eventually

PUT = {"put": {"key": "k", "json": "1"}}


@pytest.fixture
def channel(shared_sidecar):
    with grpc.insecure_channel(shared_sidecar.address) as channel:
        yield channel


def failure(rpc, request, **options):
    with pytest.raises(grpc.RpcError) as error:
        rpc(request, **options)
    return error.value.code(), error.value.details()


def test_health_says_serving_and_reflection_describes_every_service(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING
    reflection = ProtoReflectionDescriptorDatabase(channel)
    services = {operation.method.containing_service.full_name for operation in OPERATIONS.values()}
    assert {*services, "outrider.v1.PipelineService"} <= set(reflection.get_services())
    assert reflection.FindFileContainingSymbol("outrider.v1.BoardService").name == "outrider/v1/board.proto"


@pytest.mark.parametrize("text", ["", "nobody", "😀\n\x00%s" * 5_000], ids=["empty", "unknown", "huge"])
def test_any_call_with_nonsense_gets_a_reply_or_invalid_argument(channel, space, text):
    for operation in OPERATIONS.values():
        method, request = operation.method, operation.request_type()
        for field in method.input_type.fields:
            if isinstance(getattr(request, field.name), str):
                setattr(request, field.name, text)
        request.space = space
        rpc = channel.unary_unary(f"/{method.containing_service.full_name}/{method.name}")
        call = rpc.future(request.SerializeToString())
        assert call.code() in (grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT), (method.name, call.details())


@pytest.mark.parametrize("method", ["BoardService/Put", "PipelineService/Batch"])
def test_bytes_that_are_no_request_are_the_callers_mistake(channel, method):
    code, details = failure(channel.unary_unary(f"/outrider.v1.{method}"), b"\xff\xff\xff")
    assert code == grpc.StatusCode.INVALID_ARGUMENT, details


def test_a_request_that_its_lane_has_passed_is_aborted(channel, space):
    put = BoardServiceStub(channel).Put
    put(board.PutRequest(space=space, key="k", json="1", serial={"lane": "a", "number": 2}))
    stale = board.PutRequest(space=space, key="k", json="2", overwrite=True, serial={"lane": "a", "number": 1})
    assert failure(put, stale)[0] == grpc.StatusCode.ABORTED


def test_each_call_of_a_batch_has_its_own_outcome_and_a_repeat_gets_the_same(channel, space):
    calls = [PUT, PUT, {"put": {}}, {"acquire_lock": {"key": "k", "wait_seconds": 1}}, {"get": {"key": "k"}}]
    batch = BatchRequest(space=space, calls=calls, serial={"lane": "a", "number": 1})
    reply = PipelineServiceStub(channel).Batch(batch)
    written, conflict, malformed, waiting, read = reply.results
    assert read.get.entry.version == conflict.put.refusal.current.version == written.put.version
    assert malformed.invalid == "key is required"
    assert "cannot wait" in waiting.invalid
    assert PipelineServiceStub(channel).Batch(batch) == reply


def test_a_batch_that_is_too_long_or_has_an_empty_call_runs_nothing(channel, sidecar, space):
    run = PipelineServiceStub(channel).Batch
    assert run(BatchRequest(space=space, calls=[PUT] * 1_001)).refusal.limit.name == "limits.batch_operations"
    assert failure(run, BatchRequest(space=space, calls=[PUT, {}]))[0] == grpc.StatusCode.INVALID_ARGUMENT
    assert sidecar.board.get("k") is None


def test_the_pipeline_answers_its_batches_in_order(channel, space):
    batches = (BatchRequest(space=space, calls=[{"put": {"key": str(n), "json": "1"}}]) for n in range(50))
    replies = PipelineServiceStub(channel).Pipeline(batches)
    versions = [reply.results[0].put.version for reply in replies]
    assert versions == list(range(versions[0], versions[0] + 50))


def test_no_reply_outgrows_the_default_4_mib(channel, sidecar, space):
    stub = BoardServiceStub(channel)
    first, *_ = [sidecar.board.put(key, bytes(2 * MIB), overwrite=True).version for key in "aaabc"]
    assert stub.ListEntries(board.ListEntriesRequest(space=space)).more
    assert stub.GetHistory(board.GetHistoryRequest(space=space, key="a")).more
    assert stub.Watch(board.WatchRequest(space=space, after_revision=0)).next_revision == first
    assert stub.Put(board.PutRequest(space=space, key="a", json="1")).refusal.reason == common.REASON_CONFLICT
    for call in ({"get": {"key": "a"}}, {"put": {"key": "a", "json": "1"}}):
        assert len(PipelineServiceStub(channel).Batch(BatchRequest(space=space, calls=[call] * 3)).results) == 1


def test_a_waiter_whose_deadline_passes_leaves_the_queue(channel, sidecar, space):
    stub = LockServiceStub(channel)
    token = stub.AcquireLock(locks.AcquireLockRequest(space=space, key="k")).token
    waiting = locks.AcquireLockRequest(space=space, key="k", agent="impatient", wait_seconds=60)
    assert failure(stub.AcquireLock, waiting, timeout=0.2)[0] == grpc.StatusCode.DEADLINE_EXCEEDED
    eventually(lambda: not sidecar.board.locks()[0].waiters)
    stub.ReleaseLock(locks.ReleaseLockRequest(space=space, key="k", token=token))
    assert sidecar.board.locks() == []


def test_callers_that_give_up_mid_commit_harm_nobody_else(channel, sidecar, space):
    put = BoardServiceStub(channel).Put
    requests = [board.PutRequest(space=space, key=str(number), json="1") for number in range(300)]
    calls = [put.future(request, timeout=n / 10_000 if n % 2 else 30) for n, request in enumerate(requests)]
    assert all(call.result().version for call in calls[::2])
    assert {request.key for request in requests[::2]} <= {entry.key for entry in sidecar.board.list()}


def test_a_full_waiting_room_still_lets_a_release_through(connect):
    sidecar = connect("limits: {waiters: 2}")
    with grpc.insecure_channel(sidecar.process.address) as channel:
        stub, request = LockServiceStub(channel), locks.AcquireLockRequest(key="k", wait_seconds=60)
        token = stub.AcquireLock(request).token
        waiting = [stub.AcquireLock.future(request) for _ in range(2)]
        eventually(lambda: len(sidecar.board.locks()[0].waiters) == 2)
        assert stub.AcquireLock(request).refusal.limit.name == "limits.waiters"
        stub.ReleaseLock(locks.ReleaseLockRequest(key="k", token=token))
        eventually(lambda: any(call.done() and call.result().token for call in waiting))
