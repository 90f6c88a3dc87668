"""Send: the checks that every message passes, in order, and the verdict."""

import re

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from outrider.v1 import common_pb2 as common
from outrider.v1 import gateway_pb2 as pb
from outrider_core.detectors import Finding, Utterance, awaited_tool, judge
from outrider_core.detectors.types import Kind
from outrider_core.native.similarity import unit
from outrider_core.rules.budgets import limits, remaining
from outrider_core.rules.messaging import addressing, mail, send_rates
from outrider_core.rules.shared import Call, Invalid, Refuse, inputs, progress, quoted, stops, trace
from outrider_core.rules.tasks import suspension
from outrider_core.settings import Profile
from outrider_core.state.events import Observed
from outrider_core.state.observation import short_name
from outrider_core.state.world import Task

BYTES_PER_TOKEN = 4
_THREAD_MARK = "\x1f"  # to the detectors, each thread of an agent is an agent: its name, this, and a digest
USER = "user"  # the sender of a prompt

_KINDS: dict[int, Kind] = {
    pb.KIND_UNSPECIFIED: "chat",
    pb.KIND_CHAT: "chat",
    pb.KIND_PROMPT: "chat",
    pb.KIND_TOOL_CALL: "tool_call",
    pb.KIND_TOOL_RESULT: "tool_result",
}
_WRAP_UP = "The budget for this task is nearly used up ({}). Wrap up now: give your best result with what you have."
_STOPPED = "This task has been stopped. Do not try again; say what you have done so far and what is left."
_ADVICE = {
    common.REASON_HELD: "Other calls are using the budget right now. Wait briefly, then try again.",
    common.REASON_RATE_LIMIT: "You are sending too fast. Wait, and put what you have to say in one message.",
    common.REASON_FAN_OUT_LIMIT: "You are writing to too many agents. Write only to those who need it.",
    common.REASON_TALK: "You may not write to that agent. Send it to one that you may write to.",
    common.REASON_UNKNOWN_RECIPIENT: "There is no such agent. Check the name.",
    common.REASON_MAILBOX_FULL: "That agent is not reading its messages. Do not send more for now.",
    common.REASON_TOO_LARGE: "That is too long to send. Send a summary instead.",
    **dict.fromkeys(
        limits.PERIOD_REASONS, "The team's budget for now is used up. Stop here, and say what is left to do."
    ),
    common.REASON_QUOTA: "There is no room for more messages right now. Wait before trying again.",
    common.REASON_PAUSED: "Work has been paused by an operator. Wait before trying again.",
}


def send(call: Call, request: pb.SendRequest, response: pb.SendResponse) -> None:
    try:
        _send(call, request, response)
    except Refuse as refuse:
        response.advice = response.advice or _advice(call, refuse.refusal)
        raise
    finally:
        if task := call.world.tasks.get(call.task_id):
            remaining.fill_remaining(call, task, response.remaining)


def _advice(call: Call, refusal: common.Refusal) -> str:
    if refusal.reason == common.REASON_TASK_ENDED and not call.task().ended:
        return "That agent's task has ended. Do not write to it again."
    return _ADVICE.get(refusal.reason, _STOPPED)


def _send(call: Call, request: pb.SendRequest, response: pb.SendResponse) -> None:
    utterance = _utterance(call, request)
    text = inputs.value(call, "the text", utterance.text.encode())
    tokens = inputs.amount("tokens", request.tokens) if request.HasField("tokens") else -(-len(text) // BYTES_PER_TOKEN)
    kind, delivering, is_overheard = utterance.kind, not request.verdict_only, request.overheard
    is_turn = kind == "chat" and request.kind != pb.KIND_PROMPT
    task = call.running_task()
    if kind != "tool_result":  # the call has been made, so its result may still be reported
        call.require_unpaused()
    elif is_overheard and utterance.call_id:
        if (tool := awaited_tool(task.conversation, utterance)) is None:
            response.allowed = True
            return
        utterance = replace(utterance, sender=tool)
    profile = call.profile(task)
    shadowed: list[common.Refusal] = []
    addresses = addressing.resolve(call, task, request.to, delivering, shadowed) if is_turn and not is_overheard else []
    pace = send_rates.check(call, task, profile, addresses, shadowed) if is_turn else None
    utterance = _as_routed(task, utterance, addresses)
    mail.require_room(call, addresses if delivering else [], len(text))
    wanted = (tokens, 0, int(is_turn), int(kind == "tool_call"))
    if refuse := limits.shortfall(call, task, wanted, shadowed):
        _trip_on_limit(call, task, refuse, utterance)
    loops = progress.allow_for_branches(task, call.agent, profile.loops)
    finding, observation = judge(task.conversation, utterance, loops)
    if finding:
        _act_on_finding(call, task, utterance, finding, shadowed, response)

    remaining.restart_clocks(call, task)
    if not call.space.settings.keep_text:  # the detectors still need its length
        observation = replace(observation, excerpt=" " * len(observation.excerpt))
    call.emit(Observed(task.id, observation))
    if addresses and addresses[0].task is not task:
        progress.note_relayed(call, addresses[0].task, addresses[0].sender, addresses[0].recipient, observation)
    if utterance.vector is not None:
        task.conversation.remember_vector(utterance)
    limits.spend(call, task, call.agent, "", wanted)
    if pace:
        call.emit(pace)
    speaker, facts = USER if request.kind == pb.KIND_PROMPT else call.agent, _for_replay(call, utterance)
    trace.note(call, task, kind, _kept(call, utterance.text), speaker, tokens=tokens, bytes=len(text), **facts)
    for address in addresses if delivering else ():
        if not address.intended_for and addressing.is_unknown(call, address.task, address.recipient):
            _warn_of_unknown(call, address, response)
        message_id = mail.deliver(call, address.task, address.recipient, address.sender, text, address.intended_for)
        response.message_ids.append(message_id)
    if shadowed:
        stops.record_shadowed(call, task, shadowed)
        response.would_refuse.extend(shadowed)
    _warn_of_limits(call, task, profile, response)
    response.allowed = True
    response.tokens = tokens


def _warn_of_unknown(call: Call, address: addressing.Address, response: pb.SendResponse) -> None:
    """Writing to an agent that has yet to start is usual, so only a likely slip is a warning as well as a fact."""
    response.unknown_recipient = True
    is_first = address.recipient not in address.task.mailboxes
    if is_first and (meant := addressing.likely_meant(call, address.task, address.recipient)):
        message = f"no agent has used the name {quoted(address.recipient)}; did you mean {quoted(meant)}?"
        response.warnings.add(reason=common.REASON_UNKNOWN_RECIPIENT, message=message)
        trace.note(call, call.task(), "warning", message, call.agent, reason="unknown_recipient")


def _utterance(call: Call, request: pb.SendRequest) -> Utterance:
    agent, to = call.require_agent(), inputs.name(call, "to", request.to)
    try:
        vector = unit(request.vector) if request.vector else None
    except ValueError as error:
        raise Invalid(f"vector: {error}") from None
    call_id = inputs.optional_name(call, "call_id", request.call_id)
    failed = request.failed if request.HasField("failed") else None
    if (kind := _KINDS.get(request.kind)) is None:
        raise Invalid(f"kind {request.kind} is not one that this sidecar knows")
    if request.overheard and request.thread:
        agent = f"{short_name(agent)[:64]}{_THREAD_MARK}{xxh3_64_hexdigest(request.thread.encode())[:8]}"
    if request.kind == pb.KIND_PROMPT:
        sender, recipient, broadcast = USER, agent, False
    else:
        sender, recipient = (to, agent) if kind == "tool_result" else (agent, to)
        broadcast = kind == "chat" and to in call.space.settings.groups and not request.overheard
    return Utterance(
        sender, recipient, request.text, kind, call_id, failed, request.polling, call.world.now, vector, broadcast
    )


def _as_routed(task: Task, utterance: Utterance, addresses: list[addressing.Address]) -> Utterance:
    """A message is judged as it will be received: by the supervisor if it is diverted, or by a group's members."""
    if len(addresses) == 1 and addresses[0].task is task and addresses[0].intended_for and not utterance.broadcast:
        return replace(utterance, recipient=addresses[0].recipient, intended_for=utterance.recipient)
    if utterance.broadcast:
        return replace(utterance, audience=tuple(address.recipient for address in addresses) or (utterance.sender,))
    return utterance


def _unthreaded(text: str) -> str:
    return re.sub(f"{_THREAD_MARK}[0-9a-f]{{8}}", "", text) if _THREAD_MARK in text else text


def _kept(call: Call, text: str) -> str:
    return text if call.space.settings.keep_text else ""


def _for_replay(call: Call, utterance: Utterance) -> dict[str, object]:
    """What `outrider replay` needs beside a trace's text. The digest tells texts apart that differ after the cut."""
    to = utterance.sender if utterance.kind == "tool_result" else utterance.intended_for or utterance.recipient
    facts: dict[str, object] = {"to": _unthreaded(to)}
    if utterance.call_id or utterance.polling or utterance.failed is not None:
        facts |= {"call_id": utterance.call_id, "failed": utterance.failed, "polling": utterance.polling}
    if utterance.audience or utterance.intended_for:
        facts["reached"] = utterance.audience or [utterance.recipient]
    if len(utterance.text) > trace.TEXT_LENGTH or not call.space.settings.keep_text:
        facts["digest"] = xxh3_64_intdigest(utterance.text.encode()) % 10**9
    return facts


def _trip_on_limit(call: Call, task: Task, refuse: Refuse, utterance: Utterance) -> None:
    """Refuses the send and suspends the task, unless the room will come back: a hold, or the space's budget."""
    refusal = refuse.refusal
    if refusal.reason != common.REASON_HELD:
        agents = [call.agent, utterance.recipient] if utterance.kind == "chat" else [call.agent]
        refusal.evidence.agents.extend(dict.fromkeys(map(_unthreaded, agents)))
        text = _kept(call, utterance.text[: 8 * trace.TEXT_LENGTH])
        refusal.evidence.excerpts.add(
            sender=_unthreaded(utterance.sender), recipient=_unthreaded(utterance.recipient), text=text
        )
        stops.tally(call, task, refusal, call.agent)
        if refusal.reason not in limits.PERIOD_REASONS:
            suspension.suspend(call, call.world.tasks[refusal.limit.task], refusal)
            refuse.final = True
    raise refuse


def _act_on_finding(
    call: Call,
    task: Task,
    utterance: Utterance,
    finding: Finding,
    shadowed: list[common.Refusal],
    response: pb.SendResponse,
) -> None:
    evidence = common.Evidence(
        agents=dict.fromkeys(map(_unthreaded, finding.agents)).keys(),
        count=finding.count,
        period=finding.period,
        similarity=finding.similarity,
    )
    for excerpt in finding.excerpts:
        evidence.excerpts.add(
            index=excerpt.index,
            sender=_unthreaded(excerpt.sender),
            recipient=_unthreaded(excerpt.recipient),
            text=_kept(call, excerpt.text),
        )
    summary = _unthreaded(finding.summary)
    refuse = Refuse(common.Reason.Value(f"REASON_{finding.reason.upper()}"), summary, evidence=evidence)
    if stops.in_shadow(call, task, refuse.refusal.reason):
        # Shadow mode gives no advice, since watching must not change what the model does.
        (shadowed if finding.stop else response.warnings).append(refuse.refusal)
        return
    response.advice = finding.advice
    if not finding.stop:
        response.warnings.append(refuse.refusal)
        trace.note(call, task, "warning", summary, call.agent, reason=finding.reason)
        return
    refused = {
        "kind": utterance.kind,
        "text": _kept(call, utterance.text[: trace.TEXT_LENGTH]),
        **_for_replay(call, utterance),
    }
    stops.tally(call, task, refuse.refusal, call.agent, judged_as=finding.why, refused=refused)
    suspension.suspend(call, task, refuse.refusal)
    refuse.final = True
    raise refuse


def _warn_of_limits(call: Call, task: Task, profile: Profile, response: pb.SendResponse) -> None:
    if near := limits.warnings(call, task, profile.warn_at):
        response.warnings.extend(near)
        enforced = [it.message for it in near if not stops.in_shadow(call, limits.owner_of(call, task, it), it.reason)]
        if enforced:
            response.advice = f"{response.advice} {_WRAP_UP.format('; '.join(enforced))}".strip()
