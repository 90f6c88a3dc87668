"""Runs the rules on one message, names the loop that they find, and gathers the messages that show it."""

from outrider_core.detectors import features
from outrider_core.detectors.chat import judge_chat
from outrider_core.detectors.history import exchange
from outrider_core.detectors.rules import RULES, Suspicion
from outrider_core.detectors.settings import LoopSettings
from outrider_core.detectors.thresholds import T
from outrider_core.detectors.tools import judge_call, judge_result
from outrider_core.detectors.types import Excerpt, Finding, Reason, Step, Utterance
from outrider_core.state.conversation import Conversation
from outrider_core.state.observation import Observation, short_name
from outrider_core.state.track import LONGEST_CYCLE, Track

_JUDGES = {"chat": judge_chat, "tool_call": judge_call, "tool_result": judge_result}
_NEWCOMER = Track()

# A summary for people, and advice for the model.
_WORDINGS = {
    "repeat": (
        "{agent} sent {peer} the same {thing} {count} times without progress",
        "You have done exactly this before and nothing has changed. Use the answer you have, or try another way.",
    ),
    "cycle": (
        "{agent} is going round the same {period} steps without progress (lap {count})",
        "These steps keep leading back to the same place. Change your approach, or report what blocks you.",
    ),
    "near_repeat": (
        "{agent} sent {peer} nearly the same {thing} {count} times without progress",
        "Small changes of wording are getting nowhere. Try something really different, or ask for help.",
    ),
    "stall": (
        "{agent} and {peer} have said nothing new for {count} rounds",
        "The same things are being said in new words. Act on them, or ask someone else to decide.",
    ),
    "nothing_new": (
        "{count} calls from {agent} have shown it nothing new",
        "Your calls keep showing what you have already seen. Use what you have, or report what blocks you.",
    ),
    "fruitless": (
        "{count} different calls from {agent} have found nothing",
        "Several different calls have found nothing. Consider whether it exists, or look somewhere else.",
    ),
    "ping_pong": (
        "{agent} and {peer} have traded the same objection and barely changed work {count} times",
        "The same objection keeps meeting the same work. Address it directly, or ask someone else to decide.",
    ),
    "polite_echo": (
        "{agent} and {peer} have traded {count} courtesies that add nothing",
        "Nothing is left to acknowledge. Do not reply unless you have new information or work.",
    ),
    "polling_deadline": (
        "{agent} has waited {seconds} s on {peer} without a change",
        "What you are waiting for has not changed. Stop checking, and report that it is overdue.",
    ),
}


def judge(
    conversation: Conversation, utterance: Utterance, settings: LoopSettings
) -> tuple[Finding | None, Observation]:
    """What, if anything, is wrong with this message, and what to remember of it. Changes nothing."""
    agent = utterance.recipient if utterance.kind == "tool_result" else utterance.sender
    track = conversation.tracks.get(short_name(agent), _NEWCOMER)
    step = _JUDGES[utterance.kind](track, conversation.length, utterance, settings)
    if (seen := step.seen).progress and seen.novelty == 1 and seen.streak < 2 and not seen.stale:
        return None, seen  # the usual message, which no rule has anything to count against
    gravest = None
    for rule in RULES["waiting" if step.is_waiting else utterance.kind]:
        if (suspicion := rule(step, track, settings)) is None:
            continue
        if suspicion.stops:
            gravest = suspicion
            break
        if gravest is None and suspicion.warns:
            gravest = suspicion
    return _explain(conversation, track, utterance, step, gravest) if gravest else None, step.seen


def observe_board(conversation: Conversation, agent: str, key: str, value: bytes) -> Observation | None:
    """A board value that is new to `agent`, apart from times and counters, is progress. Changes nothing."""
    agent = short_name(agent)
    track = conversation.tracks.get(agent)
    if track is None:
        return None  # it has sent and received nothing, so it has no counts to clear
    act = features.digest(
        f"board\0{key}", features.read(value.decode(errors="backslashreplace"), features.RESULT_NOISE).text
    )
    if act in track.latest:
        return None
    return Observation("board", conversation.length, agent, agent, features.excerpt_of(key), act, act, progress=True)


def _explain(
    conversation: Conversation, track: Track, utterance: Utterance, step: Step, suspicion: Suspicion
) -> Finding:
    seen = step.seen
    reason, count, period, shown = _gather(conversation, track, seen, suspicion)
    shown = [*shown[-2 * LONGEST_CYCLE :], seen]
    agents = [seen.agent]
    for old in shown:
        agents += [old.agent, old.recipient] if old.kind == "chat" and not old.broadcast else [old.agent]
    full_names = {seen.sender: utterance.sender, seen.recipient: utterance.recipient}
    summary, advice = _WORDINGS[suspicion.wording if reason == "near_repeat" and suspicion.wording else reason]
    peer, thing = (
        seen.sender if seen.kind == "tool_result" else seen.recipient,
        "message" if seen.kind == "chat" else "call",
    )
    return Finding(
        reason,
        suspicion.stops,
        summary.format(agent=seen.agent, peer=peer, thing=thing, count=count, period=period, seconds=suspicion.count),
        advice,
        tuple(full_names.get(name, name) for name in dict.fromkeys(agents)),
        tuple(Excerpt(old.index, old.sender, old.recipient, old.excerpt) for old in shown),
        count,
        period,
        round(min(step.closeness, 1.0), 3),
        step.why,
    )


def _gather(
    conversation: Conversation, track: Track, seen: Observation, suspicion: Suspicion
) -> tuple[Reason, int, int, list[Observation]]:
    """The most specific reason that fits, the count, the period and the earlier messages."""
    reason, count, view = suspicion.reason, suspicion.count, track.view
    if reason == "polling_deadline":
        polls = [old for old in view if old.act == seen.act or old.topic == seen.topic]
        return reason, 1 + sum(old.kind == seen.kind for old in polls), 1, polls[-4:]
    if seen.kind == "chat":
        talk = exchange(track, seen)[::-1]
        if seen.courteous and seen.streak > 1:
            return "polite_echo", seen.streak, 2, talk[1 - seen.streak :]
        # A draft that comes back unchanged is part of the dispute about it.
        objection = next((it for it in (seen, *talk[-1:]) if it.objection and not it.courteous and it.streak > 1), None)
        if objection and (reason == "ping_pong" or _shows_work([*talk, seen], objection.recipient)):
            return "ping_pong", objection.streak, 2, talk[-2 * objection.streak :]
    if suspicion.wording and suspicion.start >= 0:
        return reason, count, 1, [old for old in view if old.index >= suspicion.start and old.kind != "board"]
    if seen.kind == "tool_result":
        results = [old for old in view if old.kind == seen.kind and old.outcome == seen.outcome][1 - count :]
        wanted = {seen.answers, *(old.index for old in results), *(old.answers for old in results)}
        return reason, count, 1, [old for old in view if old.index in wanted]
    earlier = [old for old in view if old.kind == seen.kind and old.topic == seen.topic]
    # Only laps are proven to be regular, but a warning comes before there are enough of them.
    if earlier and (reason == "cycle" or not suspicion.stops):
        lap = _lap(conversation, seen, suspicion.start if reason == "cycle" else earlier[-1].index)
        if (period := sum(old.kind != "tool_result" and old.sender != old.recipient for old in lap)) > 1:
            return "cycle", count, period, lap
    if reason == "cycle":
        reason = "repeat" if seen.act in track.latest else "near_repeat"
    wanted = {old.index for old in earlier[1 - count :]}
    return reason, count, 1, [old for old in view if old.index in wanted or old.answers in wanted]


def _shows_work(talk: list[Observation], author: str) -> bool:
    """Whether the author sent drafts. Two short lines that alternate word for word are a cycle, whatever they say."""
    drafts = [it for it in talk if it.sender == author][-2:]
    is_long = any(it.shape and (it.shape.bare or it.shape.length >= T.long_text) for it in drafts)
    return is_long or len({it.act for it in drafts}) > 1


def _lap(conversation: Conversation, seen: Observation, since: int) -> list[Observation]:
    """From index `since` up to `seen`, with the steps of every agent that it passes through."""
    found: dict[int, Observation] = {}
    agents = [seen.agent]
    for agent in agents:
        track = conversation.tracks.get(agent)
        for old in reversed(track.view) if track else ():
            if old.index < since:
                break
            if old.kind == "board" or (old.progress and old.index > since and agent != seen.agent):
                continue
            found[old.index] = old
            if old.kind == "chat":
                agents += [name for name in (old.sender, old.recipient) if name not in agents]
    return [found[index] for index in sorted(found)]
