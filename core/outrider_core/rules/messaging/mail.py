"""Ordered mailboxes. A message is delivered until it is acknowledged, or after too many tries is a dead letter."""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from outrider.v1 import common_pb2 as common
from outrider.v1 import gateway_pb2 as pb
from outrider_core.rules.messaging import addressing
from outrider_core.rules.shared import Call, Park, Refuse, inputs, over_limit, quoted, trace
from outrider_core.rules.shared.paging import page, weighed
from outrider_core.state.events import Acknowledged, Delivery, Mail, MailboxRecord
from outrider_core.state.mailbox import Mailbox
from outrider_core.state.waits import Blocker
from outrider_core.state.world import Task

DEFAULT_BATCH = 100
_STATES = {
    "queued": pb.MESSAGE_STATE_QUEUED,
    "delivered": pb.MESSAGE_STATE_DELIVERED,
    "acknowledged": pb.MESSAGE_STATE_ACKNOWLEDGED,
    "dead": pb.MESSAGE_STATE_DEAD,
}


def require_room(call: Call, addresses: Sequence[addressing.Address], size: int) -> None:
    most = call.limits.mailbox_messages
    for address in addresses:
        box = address.task.mailboxes.get(address.recipient)
        if box and len(box.mail) >= most:
            what = f"with this one, the number of messages waiting for {quoted(address.recipient)}"
            raise over_limit(common.REASON_MAILBOX_FULL, what, len(box.mail) + 1, "limits.mailbox_messages", most)
    call.require_room(size * len(addresses))


def deliver(call: Call, task: Task, recipient: str, sender: str, text: bytes, intended_for: str = "") -> str:
    """Puts a message in a mailbox, and returns its id."""
    if recipient not in task.mailboxes:
        call.emit(MailboxRecord(task.id, recipient, call.next_number(), 0))
    box = task.mailboxes[recipient]
    call.emit(Mail(task.id, recipient, box.last_sequence + 1, sender, intended_for, text, call.space.wall))
    return f"{box.number}-{box.last_sequence}"


def receive(call: Call, request: pb.ReceiveRequest, response: pb.ReceiveResponse) -> None:
    agent, sender = call.require_agent(), inputs.optional_name(call, "sender", request.sender)
    ack_timeout = inputs.seconds("ack_timeout_seconds", request.ack_timeout_seconds)
    task = call.task()
    box = task.mailboxes.get(agent)
    most = min(request.max_messages or DEFAULT_BATCH, call.limits.batch_operations)
    found, _ = page(weighed(islice(box.queued(sender), most))) if box else ([], False)
    if not (box and found):
        call.unended_task()  # an ended task's mail can still be read, but no more will come
        if call.may_wait:
            raise _park(call, task, sender, exhausted=not (box and box.has_queued()))
        return
    due = call.world.clock_of(agent) + (ack_timeout or call.profile(task).ack_timeout)
    for mail in found:
        call.emit(Delivery(task.id, agent, mail.sequence, box.delivery_count(mail.sequence) + 1, "delivered", due))
        fill_message(response.messages.add(), box, mail)


def _park(call: Call, task: Task, sender: str, exhausted: bool) -> Park:
    source = task.find_agent(sender, call.agent) if sender else None
    blocker = Blocker("reply", source[0].id, source[1]) if source else None
    return Park(("mail", task.id, call.agent), blocker=blocker, exhausted=exhausted)


def acknowledge(call: Call, request: pb.AcknowledgeRequest, response: pb.AcknowledgeResponse) -> None:
    inputs.count(call, "ids", len(request.ids))
    task = call.task()
    own = [task.mailboxes[call.agent]] if call.require_agent() in task.mailboxes else []
    for box, sequence in [_locate(own, message_id) for message_id in request.ids]:
        if sequence in box.mail:
            call.emit(Acknowledged(task.id, box.agent, sequence))


def get_message_state(call: Call, request: pb.GetMessageStateRequest, response: pb.GetMessageStateResponse) -> None:
    task = call.task()
    within_reach = [task, *task.children.values(), *([task.parent] if task.parent else [])]
    box, sequence = _locate((box for near in within_reach for box in near.mailboxes.values()), request.id)
    response.state = _STATES[box.state_of(sequence)]


def _locate(boxes: Iterable[Mailbox], message_id: str) -> tuple[Mailbox, int]:
    number, _, place = message_id[:64].partition("-")
    for box in boxes:
        if str(box.number) == number and place.isdecimal() and 1 <= int(place) <= box.last_sequence:
            return box, int(place)
    raise Refuse(common.REASON_NOT_FOUND, f"there is no message {quoted(message_id)} in this mailbox or task")


def _dead_letters(task: Task) -> list[tuple[Mailbox, Mail]]:
    return [
        (box, box.mail[sequence])
        for _, box in sorted(task.mailboxes.items())
        for sequence, delivery in sorted(box.deliveries.items())
        if delivery.state == "dead"
    ]


def list_dead_letters(call: Call, request: pb.ListDeadLettersRequest, response: pb.ListDeadLettersResponse) -> None:
    letters, response.more = page((pair, pair[1].weight()) for pair in _dead_letters(call.task())[request.offset :])
    for box, mail in letters:
        fill_message(response.messages.add(), box, mail)


def list_mail(call: Call, request: pb.ListMailRequest, response: pb.ListMailResponse) -> None:
    boxes = (box for agent, box in sorted(call.task().mailboxes.items()) if request.recipient in ("", agent))
    found = islice(((box, box.mail[number]) for box in boxes for number in sorted(box.mail)), request.offset, None)
    letters, response.more = page((pair, pair[1].weight()) for pair in found)
    for box, mail in letters:
        fill_message(response.messages.add(), box, mail)
        response.states.append(_STATES[box.state_of(mail.sequence)])


def resend_dead_letters(
    call: Call, request: pb.ResendDeadLettersRequest, response: pb.ResendDeadLettersResponse
) -> None:
    inputs.count(call, "ids", len(request.ids))
    task = call.task()
    chosen = [_locate(task.mailboxes.values(), message_id) for message_id in request.ids]
    for box, sequence in chosen or [(box, mail.sequence) for box, mail in _dead_letters(task)]:
        if box.state_of(sequence) == "dead":
            call.emit(Delivery(task.id, box.agent, sequence, 0, "queued"))
            response.resent += 1


def expire(call: Call, task_id: str, place: tuple[str, int]) -> None:
    """The deadline for an acknowledgement has passed."""
    task = call.world.tasks[task_id]
    agent, sequence = place
    delivery = task.mailboxes[agent].deliveries[sequence]
    if delivery.count < call.profile(task).max_deliveries:
        call.emit(replace(delivery, state="queued", due=0.0))
        return
    call.emit(replace(delivery, state="dead", due=0.0))
    text = f"message {sequence} to {quoted(agent)} was delivered {delivery.count} times and never acknowledged"
    trace.note(call, task, "dead_letter", text)


def fill_message(out: pb.Message, box: Mailbox, mail: Mail) -> None:
    out.id = f"{box.number}-{mail.sequence}"
    out.sequence = mail.sequence
    out.deliveries = box.delivery_count(mail.sequence)
    out.sender = mail.sender
    out.recipient = mail.recipient
    out.intended_for = mail.intended_for
    out.text = mail.text.decode()
    out.sent_at = mail.sent_at
