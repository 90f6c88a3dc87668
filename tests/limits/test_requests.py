"""The limits on one request, wherever it can carry such a thing: the most is accepted, and one more is refused."""

import json

import grpc
import pytest

from outrider.v1 import common_pb2 as common
from tests.limits.plain import accepted, limit_of

KIB, MIB = 1024, 1024 * 1024
WHO = {"task": "t", "agent": "a"}


def document(size):
    return '{"a":"' + "x" * (size - 8) + '"}'


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def name(size):
    return "é" * (size // 2) + "x" * (size % 2)


def attempt(call):
    call.start_workflow(id="run")
    (step,) = call.claim_steps(agent="worker").steps
    return {"task": step.task, "step": step.id, "token": step.token}


def suspended(call, task="stuck"):
    call.open_task(name=task, limits={"turns": 0})
    call.send(task=task, agent="a", to="b", text="Hello.")
    return {"task": task, "action": "ACTION_RESUME"}


def check_edge(attempt, most, setting):
    over = attempt(most + 1).refusal
    assert (over.reason, limit_of(over)) == (common.REASON_TOO_LARGE, (f"limits.{setting}", most, most + 1))
    accepted(attempt(most))


CARRY_JSON = {
    "value": lambda call: lambda text: call.put(key="k", json=text),
    "transaction": lambda call: lambda text: call.transact(writes=[{"key": "k", "json": text}]),
    "batched value": lambda call: lambda text: call.batch([{"put": {"key": "k", "json": text}}]).results[0].put,
    "input": lambda call: lambda text: call.open_task(name="new", inputs_json={"k": text}),
    "exports": lambda call: lambda text: call.finish_task(task="t", exports_json=text),
    "payload": lambda call: lambda text: call.start_workflow(payload_json=text),
    "result": lambda call: lambda text, step=attempt(call): call.complete_step(**step, result_json=text),  # noqa: B008
}
CARRY_TEXT = {
    "bytes": lambda call: lambda text: call.put(key="k", data=text.encode()),
    "message": lambda call: lambda text: call.send(**WHO, to="b", text=text),
    "tool result": lambda call: lambda text: call.send(**WHO, to="read", text=text, kind="KIND_TOOL_RESULT"),
    "guidance": lambda call: lambda text: call.resolve(**suspended(call), guidance=text),
}
CARRY_A_NAME = {
    "key": lambda call, text: call.put(key=text, json="1"),
    "batched key": lambda call, text: call.batch([{"put": {"key": text, "json": "1"}}]).results[0].put,
    "lock": lambda call, text: call.acquire_lock(key=text),
    "agent": lambda call, text: call.heartbeat(task="t", agent=text),
    "handle": lambda call, text: call.heartbeat(**WHO, handle=text),
    "request_id": lambda call, text: call.heartbeat(**WHO, request_id=text),
    "task": lambda call, text: call.open_task(name=text),
    "child": lambda call, text: call.open_task(**WHO, name=text),
    "run": lambda call, text: call.start_workflow(id=text),
    "label": lambda call, text: call.open_task(labels={"team": text}),
    "recipient": lambda call, text: call.send(**WHO, to=text, text="Hello."),
    "model": lambda call, text: call.charge(**WHO, tokens=1, model=text),
}


@pytest.mark.parametrize("carrier", [*CARRY_JSON, *CARRY_TEXT])
def test_a_value_message_or_payload_may_have_2_mib(call, carrier):
    send = (CARRY_JSON | CARRY_TEXT)[carrier](call)
    check_edge(lambda size: send(document(size)), 2 * MIB, "value_bytes")


@pytest.mark.parametrize("carrier", CARRY_JSON)
def test_json_may_be_nested_100_deep(call, carrier):
    send = CARRY_JSON[carrier](call)
    assert limit_of(send("[" * MIB + "]" * MIB).refusal) == ("limits.json_depth", 100, MIB)
    check_edge(lambda depth: send(nested(depth)), 100, "json_depth")


@pytest.mark.parametrize("carrier", CARRY_A_NAME)
def test_a_key_or_name_may_have_1_kib(call, carrier):
    check_edge(lambda size: CARRY_A_NAME[carrier](call, name(size)), KIB, "name_bytes")


def test_a_space_too_may_have_a_name_of_1_kib(call):
    accepted(call.put(space=name(KIB), key="k", json="1"))
    with pytest.raises(grpc.RpcError, match=r"1,025 bytes, over the 1,024 of limits\.name_bytes"):
        call.put(space=name(KIB + 1), key="k", json="1")


@pytest.mark.parametrize("how", ["batch", "transaction"])
def test_a_batch_or_transaction_may_have_1000_operations(call, how):
    def write(count):
        writes = [{"key": f"{count}/{number}", "json": "1"} for number in range(count)]
        return call.batch([{"put": put} for put in writes]) if how == "batch" else call.transact(writes=writes)

    check_edge(write, 1_000, "batch_operations")
    assert [len(call.list_entries(prefix=f"{count}/").entries) for count in (1_000, 1_001)] == [1_000, 0]


def test_the_largest_values_come_back_a_page_at_a_time(call):
    values = [bytes([number]) * 2 * MIB for number in range(3)]
    for key, value in zip("aab", values, strict=True):
        accepted(call.put(task="t", key=key, data=value, overwrite=True))

    newest, changes = call.get_history(task="t", key="a"), call.watch(task="t", after_revision=0)
    pages = [
        call.list_entries(task="t").entries,
        call.list_entries(task="t", after_key="a").entries,
        newest.entries,
        call.get_history(task="t", key="a", before_version=newest.entries[0].version).entries,
        changes.changes,
        call.watch(task="t", after_revision=changes.next_revision).changes,
        [change.entry for change in call.take_delta(**WHO).changes],
        [result.get.entry for result in call.batch([{"get": {"task": "t", "key": key}} for key in "ba"]).results],
    ]
    assert [[values.index(entry.data) for entry in page] for page in pages] == [[1], [2], [1], [0], [0], [1], [1], [2]]


def test_the_largest_messages_and_payloads_come_back_one_at_a_time(call):
    for sender in "bc":
        accepted(call.send(task="t", agent=sender, to="a", text=sender * 2 * MIB))
        accepted(call.start_workflow(id=sender, payload_json=document(2 * MIB)))

    for sender in "bc":
        assert [message.text == sender * 2 * MIB for message in call.receive(**WHO).messages] == [True]
        assert [step.task for step in call.claim_steps(agent="worker", max_steps=9).steps] == [sender]


def test_tasks_with_the_most_labels_can_be_listed_and_read(call):
    labels = {f"{number:x>1024}": "x" * KIB for number in range(1_000)}
    for task in "abc":
        accepted(call.open_task(name=task, labels=labels))
    accepted(call.finish_task(task="a", exports_json=document(2 * MIB)))

    listed = [page := call.list_tasks()]
    while page.next_page_token:
        listed.append(page := call.list_tasks(page_token=page.next_page_token))
    assert [status.id for page in listed for status in page.tasks] == ["c", "b", "a", "t"]
    assert len(call.get_task(task="a", with_result=True).result_json) == 2 * MIB


def test_a_step_too_large_for_a_reply_is_never_put_out(call):
    payload = json.dumps({"items": ["x" * (2 * MIB - 16)]})
    accepted(call.start_workflow(workflow="each", payload_json=payload))

    assert not call.claim_steps(agent="worker").steps
    (escalation,) = call.list_escalations().escalations
    assert limit_of(escalation.cause) == ("limits.value_bytes plus 1 MiB", 3 * MIB, 4 * MIB - 16)


def test_guidance_must_fit_in_a_reply_beside_the_payload(call):
    accepted(call.start_workflow(id="run", payload_json=document(2 * MIB)))
    for _ in range(3):
        call.send(task="run", agent="a", to="b", text="Please fix the failing login test.")

    def resume(size):
        return call.resolve(task="run", action="ACTION_RESUME", guidance="x" * size)

    assert limit_of(resume(MIB + 1).refusal) == ("limits.value_bytes plus 1 MiB", 3 * MIB, 3 * MIB + 1)
    accepted(resume(MIB))
    assert [len(step.guidance) for step in call.claim_steps(agent="worker").steps] == [MIB]
