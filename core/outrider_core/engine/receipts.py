"""Safe retries. A receipt is a reply that is stored in the same commit as the change that it reports.

A `serial` marks a resend of one attempt, so any reply that changed something is replayed. A `request_id` marks a piece
of work, which may be tried again, so a refusal is replayed only if it is final (see `Refuse`).
"""

from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from outrider.v1.common_pb2 import Serial
from outrider_core.rules.shared import Call, Invalid, inputs, quoted
from outrider_core.state.events import Receipt, ReceiptEnded

_LANE_LENGTH = 64
# These may differ between a call and its repeat.
_NOT_CONTENT = ("space", "request_id", "serial", "handle", "wait_seconds", "fences", "vector")


class Superseded(Exception):
    """The lane has moved on, so this request's outcome is unknown. It is not run a second time."""


class Claim(Struct, frozen=True, gc=False):
    """Where a request's receipt is kept, and what it must match."""

    key: str
    number: int


def by_serial(call: Call, serial: Serial) -> Claim | None:
    if not (lane := serial.lane):
        return None
    if len(lane) > _LANE_LENGTH:
        raise Invalid(f"serial.lane may have at most {_LANE_LENGTH} characters, not {len(lane):,}")
    claim = Claim(f"lane {lane}", serial.number)
    receipt = call.world.receipts.get(claim.key)
    if receipt and receipt.number > claim.number:
        raise Superseded(f"the outcome of request {claim.number} is unknown: its lane has reached {receipt.number}")
    if receipt and receipt.number == claim.number and not receipt.reply:
        raise Superseded(f"request {claim.number} has run, but a purge removed its reply")
    return claim


def by_request_id(call: Call, operation: str, request: Any) -> Claim:
    """Ids belong to the task and agent, so that two agents who both count from 1 do not collide."""
    request_id = inputs.name(call, "request_id", request.request_id)
    content = type(request)()
    content.CopyFrom(request)
    for field in _not_content(content.DESCRIPTOR):
        content.ClearField(field)
    digest = xxh3_64_intdigest(operation.encode() + content.SerializeToString(deterministic=True))
    # `purge` reads the task back out of this key.
    claim = Claim(f"id {len(call.task_id)} {len(call.agent)} {call.task_id}{call.agent}{request_id}", digest)
    receipt = call.world.receipts.get(claim.key)
    if receipt and receipt.number != digest:
        raise Invalid(f"request_id {quoted(request_id)} was already used for a different request")
    if receipt and not receipt.reply:
        raise Invalid(f"request_id {quoted(request_id)} has run, but a purge removed its reply")
    return claim


@cache
def _not_content(message: Descriptor) -> list[str]:
    return [field for field in _NOT_CONTENT if field in message.fields_by_name]


def first_reply(call: Call, claim: Claim) -> bytes | None:
    receipt = call.world.receipts.get(claim.key)
    return receipt.reply if receipt and receipt.number == claim.number else None


def still_stands(call: Call, first: Any) -> bool:
    """Whether the first response under a `request_id` answers its repeat. A refusal lapses once its task runs again."""
    task = call.world.tasks.get(call.task_id)
    return not first.HasField("refusal") or task is None or task.halted_by() is not None


def keep(call: Call, claim: Claim, reply: bytes) -> None:
    call.emit(Receipt(claim.key, claim.number, reply, call.world.now + call.limits.retry_window))


def expire(call: Call, _: str, key: str) -> None:
    call.emit(ReceiptEnded(key))
