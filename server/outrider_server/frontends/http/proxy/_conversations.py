"""Finding what is new in a request that carries its whole history, so that each step is judged once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

from outrider._providers.exchange import Exchange, Message, Reply, ToolResult, text_of
from outrider._transport.methods import Fields
from outrider.adapters._shared.memory import Recent, TaskMemory
from outrider.adapters._shared.meter import Meter
from outrider.adapters._shared.reporter import clipped
from outrider.errors import OutriderError
from outrider.v1.gateway_pb2 import KIND_CHAT, KIND_PROMPT, KIND_TOOL_RESULT

_REMEMBERED = 64
_LONGEST_TEXT = 32_000


@dataclass(slots=True)
class Conversation:
    """What the proxy remembers of one agent in one task. Losing it can only make one step be judged again."""

    memory: TaskMemory
    # Each step that has been judged, by a hash of its place and content. For a tool call, the id that it had then.
    judged: Recent[int, str] = field(default_factory=lambda: Recent(_REMEMBERED))
    # The ids of calls that a repeated request brought again, and the ids that they were judged under.
    first_ids: Recent[str, str] = field(default_factory=lambda: Recent(_REMEMBERED))
    # For each thread, the length of the history at its last tool call.
    lengths: Recent[str, int] = field(default_factory=lambda: Recent(_REMEMBERED))
    advice: dict[str, str] | None = None  # see `_advice`; None until it has been read


@dataclass(slots=True)
class Turn:
    """The end of a request's history: the model's last turn, and what has come since."""

    length: int
    first_message: str
    offers_tools: bool
    has_answered: bool  # whether the model has had a turn
    results: Sequence[ToolResult]
    said: str  # by the model
    heard: str  # from its user since
    is_second: bool  # the model's last turn was its first

    @classmethod
    def of(cls, exchange: Exchange) -> Self:
        history = exchange.history()
        since: list[Message] = []
        last = None
        for message in map(exchange.message, reversed(history)):
            if message.author == "model":
                last = message
                break
            since.insert(0, message)
        first = next((it.text for it in map(exchange.message, history) if it.author == "user"), "")
        answers = (it for it in map(exchange.message, history) if it.author == "model")
        return cls(
            len(history),
            clipped(first, _LONGEST_TEXT),
            bool(exchange.body.get("tools") or exchange.body.get("functions")),
            last is not None,
            [ToolResult(text_of(it.id), text_of(it.content), it.failed) for message in since for it in message.results],
            last.text if last else "",
            "\n".join(it.text for it in since if it.author == "user"),
            len(list(islice(answers, 2))) == 1,
        )


class ConversationMeter(Meter):
    """The adapters' meter, for calls that may be repeated, compacted, or continued through another proxy."""

    suspends = True
    conversation: Conversation
    _reports: list[Fields]
    _thread: str
    _length: int
    _place: int
    _is_compacted: bool

    def following(self, conversation: Conversation, agent: str, thread: str, turn: Turn) -> Self:
        """A meter for one request."""
        meter = self.pinned(conversation.memory)
        meter.name, meter.conversation, meter._thread, meter._length = agent, conversation, thread, turn.length
        meter._read(turn)
        return meter

    def _read(self, turn: Turn) -> None:
        conversation = self.conversation
        ids = [conversation.first_ids.get(result.id, result.id) for result in turn.results]
        self._place = hash((turn.length, *ids, turn.heard))
        self._is_compacted = turn.length < conversation.lengths.get(self._thread, 0)
        # The sidecar knows which calls await a result, and ignores the others.
        self._reports = [
            {**self._overheard(KIND_TOOL_RESULT, result.content, id), "failed": result.failed and True}
            for id, result in zip(ids, turn.results, strict=True)
            if id
        ]
        if turn.said and turn.heard and not (turn.offers_tools or turn.results or self._thread in conversation.lengths):
            self._reports += self._talk(turn)

    def _talk(self, turn: Turn) -> list[Fields]:
        """Without function calling, a model acts through its text, and the next message is the answer to that."""
        if (step := hash((self._thread, turn.length, turn.said))) in self.conversation.judged:
            return []
        self.conversation.judged[step] = ""
        opening = [(KIND_PROMPT, turn.first_message)] if turn.is_second else []
        return [self._overheard(*it) for it in (*opening, (KIND_CHAT, turn.said), (KIND_PROMPT, turn.heard))]

    def _overheard(self, kind: int, text: str, call_id: str = "") -> Fields:
        return {**self._fields(kind, "user", text, call_id), "overheard": True}

    def reports_of_results(self, results: Iterable[ToolResult]) -> list[Fields]:
        reports, self._reports = self._reports, []
        return reports

    def reports_of(self, reply: Reply, news: Any) -> list[Fields]:
        """A request that is made again may get the same call again, which is no repeat of the agent's."""
        conversation, fresh = self.conversation, []
        for number, call in enumerate(reply.calls):
            call = call._replace(id=text_of(call.id), name=text_of(call.name))
            step = hash((self._place, number, call.name, text_of(call.arguments)))
            if step in conversation.judged:
                conversation.first_ids[call.id] = conversation.judged[step]
            else:
                conversation.judged[step] = call.id
                conversation.first_ids.pop(call.id, None)
                fresh.append(call)
        if not fresh:
            return []
        conversation.lengths[self._thread] = self._length
        # After a compaction the last message is a summary, which is no new request.
        reports = self._calling(fresh, None if self._is_compacted else news)
        self.own.awaited.clear()
        return reports

    def keep_work(self, text: str) -> None:
        """The caller has the work so far."""

    def stop_unless_allowed(self, error: OutriderError) -> None:
        if not self.settings.shadow:
            raise error
        super().stop_unless_allowed(error)
