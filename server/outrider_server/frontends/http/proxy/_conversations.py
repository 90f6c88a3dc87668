"""Finding what is new in a request that carries its whole history, so that each step is judged once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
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
_REPLIES, _REPLY_TAIL, _TELLING_LENGTH = 8, 2_000, 20
# A request that has been answered this often in a row is no retry. An agent with a sliding window sends such loops.
_MOST_RETRIES = 5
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
    # For each thread, the end of its last reply, if that had no tool call.
    replies: Recent[str, str] = field(default_factory=lambda: Recent(_REPLIES))
    # The thread of each tool call, by its id, and of each thread that turned out to continue another.
    continued: Recent[str, str] = field(default_factory=lambda: Recent(_REMEMBERED))
    last_place: int = 0  # of the last request that was answered
    retries: int = 0  # how often in a row that has been answered again
    advice: dict[str, str] | None = None  # see `_advice`; None until it has been read


@dataclass(slots=True)
class Turn:
    """The end of a request's history: the model's last turn, and what has come since."""

    length: int
    first_message: str
    is_stored: bool  # the provider has the rest of the history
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
            bool(exchange.prompt().continues),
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
    _has_history: bool
    _may_be_retry: bool

    def following(self, conversation: Conversation, agent: str, thread: str, turn: Turn) -> Self:
        """A meter for one request."""
        meter = self.pinned(conversation.memory)
        meter.name, meter.conversation, meter._length = agent, conversation, turn.length
        # A program may change its first message, by which a thread is otherwise known.
        known_by = turn.results[0].id if turn.results and thread not in conversation.lengths else thread
        meter._thread = conversation.continued.get(known_by) or conversation.continued.get(thread, thread)
        meter._has_history = turn.has_answered or turn.is_stored
        meter._read(turn if turn.has_answered else meter._with_earlier_reply(turn))
        return meter

    def _with_earlier_reply(self, turn: Turn) -> Turn:
        """The model's last turn may be with the provider, or be quoted in one message that holds the whole history."""
        conversation = self.conversation
        if turn.is_stored:
            return replace(turn, said=conversation.replies.get(self._thread, ""))
        for thread, reply in reversed(conversation.replies.items()):
            if len(reply) >= _TELLING_LENGTH and reply in turn.heard:
                conversation.continued[self._thread] = self._thread = thread
                return replace(turn, said=reply, heard=turn.heard.rpartition(reply)[2])
        return turn

    def _read(self, turn: Turn) -> None:
        conversation = self.conversation
        ids = [conversation.first_ids.get(result.id, result.id) for result in turn.results]
        self._place = hash((turn.length, *ids, turn.heard))
        self._may_be_retry = self._place != conversation.last_place or conversation.retries < _MOST_RETRIES
        self._is_compacted = turn.length < conversation.lengths.get(self._thread, 0)
        # The sidecar knows which calls await a result, and ignores the others.
        self._reports = [
            {**self._overheard(KIND_TOOL_RESULT, result.content, id), "failed": result.failed and True}
            for id, result in zip(ids, turn.results, strict=True)
            if id
        ]
        if turn.said and turn.heard and not (turn.results or self._is_compacted):
            self._reports += self._talk(turn)

    def _talk(self, turn: Turn) -> list[Fields]:
        """Without a tool call, a model acts through its text, and the next message is the answer to that.

        Only a reply that was relayed counts, and only once: a program may put words in the model's mouth, or retry.
        """
        conversation, step = self.conversation, hash((self._thread, self._place, turn.said))
        reply = conversation.replies.pop(self._thread, "")
        if not (reply and reply in turn.said) or (
            step in conversation.judged and self._may_be_retry and turn.has_answered
        ):
            return []
        conversation.judged[step] = ""
        opening = [(KIND_PROMPT, turn.first_message)] if turn.is_second else []
        return [self._overheard(*it) for it in (*opening, (KIND_CHAT, turn.said), (KIND_PROMPT, turn.heard))]

    def _fields(self, kind: int, to: str, text: str, call_id: str = "") -> Fields:
        return {**super()._fields(kind, to, text, call_id), "overheard": True, "thread": self._thread}

    def _overheard(self, kind: int, text: str, call_id: str = "") -> Fields:
        return self._fields(kind, "user", text, call_id)

    def reports_of_results(self, results: Iterable[ToolResult]) -> list[Fields]:
        reports, self._reports = self._reports, []
        return reports

    def reports_of(self, reply: Reply, news: Any) -> list[Fields]:
        """A request that is made again may get the same call again, which is no repeat of the agent's."""
        conversation, fresh = self.conversation, []
        is_again = self._has_history and self._place == conversation.last_place
        conversation.last_place, conversation.retries = self._place, conversation.retries + 1 if is_again else 0
        conversation.replies[self._thread] = "" if reply.calls else reply.text.strip()[-_REPLY_TAIL:]
        for number, call in enumerate(reply.calls):
            call = call._replace(id=text_of(call.id), name=text_of(call.name))
            step = hash((self._place, number, call.name, text_of(call.arguments)))
            if step in conversation.judged and self._may_be_retry:
                conversation.first_ids[call.id] = conversation.judged[step]
            else:
                conversation.judged[step], conversation.continued[call.id] = call.id, self._thread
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
        """Keeps nothing, since the proxy's caller already has the work so far in its history."""

    def stop_unless_allowed(self, error: OutriderError) -> None:
        if not self.settings.shadow:
            raise error
        super().stop_unless_allowed(error)
