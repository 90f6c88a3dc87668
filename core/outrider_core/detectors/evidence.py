"""Names a loop, by the most specific detector that fits, and gathers the messages that show it."""

from outrider_core.detectors import cycle, likeness, ping_pong, polite_echo, stall
from outrider_core.detectors.suspicion import Suspicion
from outrider_core.detectors.types import Excerpt, Finding, Reason
from outrider_core.state.conversation import Conversation
from outrider_core.state.observation import Observation
from outrider_core.state.track import LONGEST_CYCLE, Track

MOST_EXCERPTS = 2 * LONGEST_CYCLE + 1

_SUMMARIES: dict[Reason, str] = {
    "repeat": "{agent} sent {peer} the same {thing} {count} times without progress",
    "cycle": "{agent} is going round the same {period} steps without progress (lap {count})",
    "near_repeat": "{agent} sent {peer} nearly the same {thing} {count} times without progress",
    "ping_pong": "{agent} and {peer} have traded the same objection and barely changed work {count} times",
    "polite_echo": "{agent} and {peer} have traded {count} courtesies that add nothing",
    "polling_deadline": "{agent} has waited {seconds} s on {peer} without a change",
}
_ADVICE: dict[Reason, str] = {
    "repeat": "You have done exactly this before and nothing has changed. Use the answer you have, or try another way.",
    "cycle": "These steps keep leading back to the same place. Change your approach, or report what blocks you.",
    "near_repeat": "Small changes of wording are getting nowhere. Try something really different, or ask for help.",
    "ping_pong": "The same objection keeps meeting the same work. Address it directly, or ask someone else to decide.",
    "polite_echo": "Nothing is left to acknowledge. Do not reply unless you have new information or work.",
    "polling_deadline": "What you are waiting for has not changed. Stop checking, and report that it is overdue.",
}
_STALL_SUMMARY = "{agent} and {peer} have said nothing new for {count} rounds"
_FRUITLESS_SUMMARY = "{count} different calls from {agent} have found nothing"
_FRUITLESS_ADVICE = "Several different calls have found nothing. Consider whether it exists, or look somewhere else."


def explain(conversation: Conversation, track: Track, seen: Observation, suspicion: Suspicion) -> Finding:
    peer = seen.sender if seen.kind == "tool_result" else seen.recipient
    reason, count, period, shown = _gather(conversation, track, seen, suspicion)
    shown = [*shown[1 - MOST_EXCERPTS :], seen]
    agents = [seen.agent]
    for step in shown:
        agents.append(step.agent)
        if step.kind == "chat" and not step.broadcast:
            agents.append(step.recipient)
    fruitless = reason == "near_repeat" and suspicion.limit is None
    template = _FRUITLESS_SUMMARY if fruitless else _SUMMARIES[reason]
    if reason == "near_repeat" and suspicion.stalled and seen.kind == "chat":
        template = _STALL_SUMMARY
    summary = template.format(
        agent=seen.agent,
        peer=peer,
        thing="message" if seen.kind == "chat" else "call",
        count=count,
        period=period,
        seconds=suspicion.count,
    )
    return Finding(
        reason,
        suspicion.stops,
        summary,
        _FRUITLESS_ADVICE if fruitless else _ADVICE[reason],
        tuple(dict.fromkeys(agents)),
        tuple(Excerpt(step.index, step.sender, step.recipient, step.excerpt) for step in shown),
        count,
        period,
        round(min(suspicion.similarity, 1.0), 3),
    )


def _gather(
    conversation: Conversation, track: Track, seen: Observation, suspicion: Suspicion
) -> tuple[Reason, int, int, list[Observation]]:
    """The reason, the count, the period and the earlier messages."""
    reason, count = suspicion.reason, suspicion.count
    if reason == "polling_deadline":
        polls = [step for step in track.view if step.act == seen.act or step.topic == seen.topic]
        return reason, 1 + sum(step.kind == seen.kind for step in polls), 1, polls[-4:]
    if seen.kind == "tool_result" and suspicion.stalled:
        return reason, count, 1, [step for step in track.view if step.index >= suspicion.start and step.kind != "board"]
    if seen.kind == "tool_result":
        results = [step for step in track.view if step.kind == seen.kind and step.outcome == seen.outcome][1 - count :]
        wanted = {seen.answers, *(step.index for step in results), *(step.answers for step in results)}
        return reason, count, 1, [step for step in track.view if step.index in wanted]
    if seen.courteous and seen.streak > 1:
        return "polite_echo", seen.streak, 2, polite_echo.exchange(track, seen.sender, seen.recipient)[::-1]
    if seen.kind == "chat" and (dispute := _dispute(track, seen, reason)):
        return "ping_pong", dispute[0], 2, dispute[1]
    if suspicion.stalled:
        return reason, count, 1, stall.exchange(track, seen)[:0:-1]

    earlier = [step for step in track.view if step.kind == seen.kind and step.topic == seen.topic]
    # Only laps are proven to be regular, but a warning comes before there are enough of them.
    if earlier and (reason == "cycle" or not suspicion.stops):
        lap = cycle.steps(conversation, seen, suspicion.start if reason == "cycle" else earlier[-1].index)
        period = sum(step.kind != "tool_result" and step.sender != step.recipient for step in lap)
        if period > 1:
            return "cycle", count, period, lap
    if reason == "cycle":
        reason = "repeat" if seen.act in track.latest else "near_repeat"
    wanted = {step.index for step in earlier[1 - count :]}
    return reason, count, 1, [step for step in track.view if step.index in wanted or step.answers in wanted]


def _dispute(track: Track, seen: Observation, reason: Reason) -> tuple[int, list[Observation]] | None:
    """The number of rejections and the exchange, if this message is a rejection or a draft in a ping-pong."""
    pair = {seen.sender, seen.recipient}
    exchange = [step for step in track.view if step.kind == "chat" and {step.sender, step.recipient} == pair]
    objection = next((step for step in reversed([*exchange, seen]) if step.objection and step.streak > 1), None)
    if objection is None:
        return None
    if reason != "ping_pong":
        # Two short lines that alternate word for word are a plain cycle, whatever they say.
        drafts = ping_pong.drafts(track, objection.recipient)[-2:]
        is_work = any(step.shape and (step.shape.bare or step.shape.length >= likeness.LONG_DRAFT) for step in drafts)
        if objection.index < track.stalled_since() or not (is_work or len({step.act for step in drafts}) > 1):
            return None
    return objection.streak, exchange[-2 * objection.streak :]
