"""Walks the descriptors, so that a new RPC is covered from the day it is added."""

import importlib
import pkgutil

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

import outrider.v1
from outrider.v1.pipeline_pb2 import BatchRequest, Call
from outrider_core.engine.operations import OPERATIONS
from outrider_server.api.permits import LEAST_ROLE
from tests.server.api.team import secret

Code = grpc.StatusCode
FILES = [
    importlib.import_module(f"outrider.v1.{module.name}").DESCRIPTOR
    for module in pkgutil.iter_modules(outrider.v1.__path__)
    if module.name.endswith("_pb2")
]
METHODS = [method for file in FILES for service in file.services_by_name.values() for method in service.methods]
REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"].methods[0]
BATCHES = [method for method in METHODS if method.input_type is BatchRequest.DESCRIPTOR]
IN_A_BATCH = {field.message_type: field.name for field in Call.DESCRIPTOR.fields}
CLOSED_TO_AGENTS = {
    *("BreakLock", "RaiseLimits", "ResendDeadLetters", "StartWorkflow", "RetryTask", "PurgeTask", "Pause", "Unpause"),
    *("ListEscalations", "Resolve", "GetStatus", "GetUsage", "DeleteSpace"),
}


@pytest.fixture
def channel(guarded):
    with grpc.insecure_channel(guarded.address) as channel:
        yield channel


def invoke(channel, method, request, authorization):
    path = f"/{method.containing_service.full_name}/{method.name}"
    rpc = channel.stream_stream(path, type(request).SerializeToString, GetMessageClass(method.output_type).FromString)
    try:
        metadata = [("authorization", authorization)] if authorization else None
        return list(rpc(iter([request]), metadata=metadata, timeout=20))[-1]
    except grpc.RpcError as error:
        return error.code()


def request_for(method, **fields):
    known = method.input_type.fields_by_name
    return GetMessageClass(method.input_type)(**{name: value for name, value in fields.items() if name in known})


def denials(channel, method, token, /, **fields):
    """Whether the call is forbidden: by itself, and then in each kind of batch."""
    request, bearer = request_for(method, **fields), f"Bearer {secret(token)}"
    found = {invoke(channel, method, request, bearer) is Code.PERMISSION_DENIED}
    if name := IN_A_BATCH.get(method.input_type):
        request.ClearField("space")
        for carrier in BATCHES:
            reply = invoke(channel, carrier, BatchRequest(space=fields["space"], calls=[{name: request}]), bearer)
            found.add(reply is Code.PERMISSION_DENIED or bool(reply.results[0].forbidden))
    return found


@pytest.mark.parametrize("authorization", ["", f"Bearer {secret('stranger')}", secret("boss"), "Bearer "])
def test_no_rpc_answers_without_a_known_bearer_token(channel, authorization):
    for method in [*METHODS, REFLECTION]:
        assert invoke(channel, method, request_for(method), authorization) is Code.UNAUTHENTICATED, method.name


def test_health_needs_no_token(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING


def test_the_walk_covers_every_service_that_the_sidecar_lists(channel):
    reply = invoke(channel, REFLECTION, request_for(REFLECTION, list_services=""), f"Bearer {secret('coder')}")
    walked = {method.containing_service.full_name for method in [*METHODS, REFLECTION]}
    assert {service.name for service in reply.list_services_response.service} == {*walked, "grpc.health.v1.Health"}
    assert set(LEAST_ROLE) <= set(OPERATIONS)


@pytest.mark.parametrize("elsewhere", ["", "default", "other-team-1"])
def test_no_rpc_acts_in_another_space(channel, elsewhere):
    for method in METHODS:
        assert denials(channel, method, "coder", space=elsewhere, task="t", agent="coder") == {True}, method.name


def test_a_monitor_calls_nothing_but_the_status_and_the_usage(channel):
    replies = {
        method.name: invoke(channel, method, request_for(method), f"Bearer {secret('scraper')}") for method in METHODS
    }
    assert [name for name, reply in replies.items() if reply is not Code.PERMISSION_DENIED] == ["GetStatus", "GetUsage"]


@pytest.mark.parametrize(("token", "agent"), [("coder", "qa"), ("anyone", "outrider"), ("anyone", "child/qa")])
def test_no_rpc_speaks_as_another_agent(channel, space, holder_of, token, agent):
    holder_of("boss").open_task("t")
    fields = {"space": space, "task": "t", "agent": agent, "key": "k", "json": "1", "tokens": 1}  # as on the fast path
    for method in METHODS:
        if "agent" in method.input_type.fields_by_name:
            assert denials(channel, method, token, **fields) == {True}, method.name


def test_an_agent_is_forbidden_just_the_rpcs_of_higher_roles(channel, space):
    for method in set(METHODS) - set(BATCHES):
        found = denials(channel, method, "coder", space=space, task="t", agent="coder")
        assert found == {method.name in CLOSED_TO_AGENTS}, method.name
        assert denials(channel, method, "boss", space=space, task="t", agent="coder") == {False}, method.name


@pytest.mark.parametrize("agent", ["", "coder", "judge"])
def test_no_rpc_raises_an_agents_limits_or_ends_its_escalation(channel, space, holder_of, agent):
    boss = holder_of("boss")
    task = boss.open_task("t", max_turns=0, max_tokens=10)
    assert not task.agent("coder").send("qa", "hello").allowed
    before, (escalation,) = task.status().limits, boss.escalations()
    more = {"tokens": 1, "turns": 1}
    for method in METHODS:
        for named in ({"task": "t"}, {"name": "t", "id": "t"}):
            denials(channel, method, "anyone", space=space, agent=agent, add=more, limits=more, action=1, **named)
    assert (task.status().state, task.status().limits) == ("suspended", before)
    assert [found.id for found in boss.escalations()] == [escalation.id]


def test_a_step_is_not_reported_without_a_name(channel, space):
    for method in METHODS:
        if "step" in method.input_type.fields_by_name:
            assert denials(channel, method, "coder", space=space, task="t") == {True}, method.name


def test_a_batch_cannot_end_a_task_that_it_has_just_suspended(channel, space, holder_of):
    holder_of("boss").open_task("t", max_turns=0)
    calls = [{"send": {"task": "t", "agent": "coder", "to": "qa", "text": "hi"}}, {"finish_task": {"task": "t"}}]
    reply = invoke(channel, BATCHES[0], BatchRequest(space=space, calls=calls), f"Bearer {secret('coder')}")
    assert "while it is suspended" in reply.results[1].forbidden


def test_anothers_hold_or_lock_cannot_be_used_by_its_number(channel, space, holder_of):
    qa = holder_of("boss").open_task("t").agent("qa")
    qa.reserve(100)
    hold = qa.board.put("after", 1).version - 1
    with qa.lock("k") as lock:
        fields = {"space": space, "task": "t", "agent": "coder", "key": "k", "tokens": 0, "hold": hold}
        fields |= {"token": lock.token, "fences": [{"key": "k", "token": lock.token}]}
        for method in METHODS:
            if {"hold", "token", "fences"} & set(known := method.input_type.fields_by_name) and "step" not in known:
                assert denials(channel, method, "coder", **fields) == {True}, method.name


def test_a_kept_reply_goes_to_no_other_token(channel, space):
    def put(token, key):
        batch = BatchRequest(space=space, serial={"lane": "a", "number": 1}, calls=[{"put": {"key": key, "json": "1"}}])
        return invoke(channel, BATCHES[0], batch, f"Bearer {secret(token)}").revision

    first = put("boss", "a")
    assert [put("coder", "b"), put("boss", "a")] == [first + 1, first]
