"""What the loop detectors remember of one agent: the latest messages that it sent and received."""

from collections import deque
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from outrider_core.native.lines import learn
from outrider_core.native.packing import unpack
from outrider_core.native.similarity import DIMENSIONS, Window
from outrider_core.state.observation import Observation

LONGEST_CYCLE = 16
# Three laps of the longest cycle, each step with its answer.
VIEW_LENGTH = 3 * 2 * LONGEST_CYCLE + 2
SAID_LENGTH = LONGEST_CYCLE
PENDING_LENGTH = 16
HEARD_LENGTH = 8
MOST_OWED = 1_000
LONGEST_VERDICT = 16  # words; a longer new message is taken to answer everything so far

# With the window of built-in vectors, a full track comes to less than 256 KiB.
OBSERVATION_BYTES = 1_550
SUPPLIED_BYTES = 36 * 1024
EMPTY_TRACK_BYTES = 2 * 1024


class TrackMemory(Struct, frozen=True, array_like=True):
    agent: str
    view: tuple[Observation, ...]
    said: tuple[Observation, ...]
    pending: tuple[Observation, ...]
    progress_at: int
    owed: int
    news_at: int = -1
    heard: tuple[bytes, ...] = ()
    known_lines: bytes = b""


class Track:
    def __init__(self) -> None:
        self.view: deque[Observation] = deque()
        # The agent's own latest messages in `view`, by `act`. All but chat are also found by `topic` and `gist`.
        self.latest: dict[int, Observation] = {}
        self.heard: deque[bytes] = deque(maxlen=HEARD_LENGTH)  # the terms of the chat that it sent and received
        self.said: deque[Observation] = deque(maxlen=SAID_LENGTH)  # its chat, in step with `window`
        self.window = Window(SAID_LENGTH, DIMENSIONS)
        self.supplied: dict[int, bytes] = {}  # vectors by message index; never stored
        self.pending: list[Observation] = []  # calls without a result yet
        self.known_lines, self._known_count = bytearray(), 0  # of its results; see `native.lines`
        self.progress_at = -1  # the index of the last progress that it made or received
        self.news_at = -1  # the same, without chat that only rearranges what was heard
        self.owed = 0  # new messages that it has yet to answer
        self.size = 0  # as of the last `resize`
        self._supplied_bytes = 0

    @classmethod
    def restore(cls, memory: TrackMemory) -> Self:
        track = cls()
        for seen in memory.view:
            track._see(seen, seen.agent == memory.agent)
        for seen in memory.said:
            track._say(seen)
        track.pending = list(memory.pending)
        track.progress_at, track.owed, track.news_at = memory.progress_at, memory.owed, memory.news_at
        track.heard.extend(memory.heard)
        track.known_lines = bytearray(memory.known_lines)
        track._known_count = int.from_bytes(memory.known_lines).bit_count()
        return track

    def snapshot(self, agent: str) -> TrackMemory:
        view, said, pending = tuple(self.view), tuple(self.said), tuple(self.pending)
        return TrackMemory(
            agent,
            view,
            said,
            pending,
            self.progress_at,
            self.owed,
            self.news_at,
            tuple(self.heard),
            bytes(self.known_lines),
        )

    def stalled_since(self) -> int:
        """The index from which nothing new has happened. A new call gets the benefit of the doubt."""
        for call in reversed(self.pending):
            if call.progress:
                return max(call.index, self.progress_at)
        return self.progress_at

    def news_since(self) -> int:
        """Like `stalled_since`, but chat that only rewords what was heard does not count as new."""
        for call in reversed(self.pending):
            if call.progress:
                return max(call.index, self.news_at)
        return self.news_at

    def take_own(self, seen: Observation) -> None:
        """Add a message that this agent sent, or the result of its call."""
        if seen.line_tags:
            self._known_count = learn(self.known_lines, seen.line_tags, self._known_count)
            seen = replace(seen, line_tags=b"")
        self._see(seen, True)
        if seen.kind == "chat":
            self._say(seen)
            if seen.shape is not None and seen.recipient != seen.sender:
                self.heard.append(seen.shape.terms)
            if self.owed and seen.recipient != seen.sender:
                answers_all = seen.progress and seen.shape is not None and seen.shape.length > LONGEST_VERDICT
                self.owed = 0 if answers_all else self.owed - 1
        elif seen.kind == "tool_call":
            self.pending.append(seen)
            if len(self.pending) > PENDING_LENGTH and (unanswered := self.pending.pop(0)).progress:
                self.progress_at = max(self.progress_at, unanswered.index)
                self.news_at = max(self.news_at, unanswered.index)
            return
        elif self.pending:
            self.pending = [call for call in self.pending if call.index != seen.answers]
        if seen.progress:
            self.progress_at = seen.index
            if seen.news or seen.kind != "chat":
                self.news_at = seen.index

    def take_received(self, seen: Observation, sender: Self) -> None:
        self._see(seen, False)
        if seen.shape is not None:
            self.heard.append(seen.shape.terms)
        self.news_at = seen.index if seen.news else max(self.news_at, sender.news_since())
        if not (seen.progress or seen.objection or seen.courteous):
            # A repeated "ready for you" is progress if its sender has made some since. It passes on the index
            # of that progress, not a fresh one, or two agents could keep each other going for ever.
            self.progress_at = max(self.progress_at, sender.stalled_since())
        if seen.progress:
            self.progress_at = seen.index
            if self.owed < MOST_OWED and not seen.broadcast:
                self.owed += 1

    def supply(self, index: int, vector: bytes) -> None:
        self._supplied_bytes += len(vector) - len(self.supplied.get(index, b""))
        self.supplied[index] = vector
        while len(self.supplied) > SAID_LENGTH or self._supplied_bytes > SUPPLIED_BYTES:
            self._supplied_bytes -= len(self.supplied.pop(next(iter(self.supplied))))

    def resize(self) -> int:
        """Bring `size` up to date, and return by how much it grew. It leaves out what a restart would lose."""
        before = self.size
        held = len(self.view) + len(self.said) + len(self.pending)
        self.size = EMPTY_TRACK_BYTES + held * OBSERVATION_BYTES + self.window.nbytes + len(self.known_lines)
        return self.size - before

    def _see(self, seen: Observation, own: bool) -> None:
        latest, view = self.latest, self.view
        view.append(seen)
        if own:
            latest[seen.act] = seen
            if seen.gist:
                latest[seen.topic] = latest[seen.gist] = seen
        if len(view) > VIEW_LENGTH:
            old = view.popleft()
            if latest.get(old.act) is old:
                del latest[old.act]
            if old.gist:
                for key in (old.topic, old.gist):
                    if latest.get(key) is old:
                        del latest[key]

    def _say(self, seen: Observation) -> None:
        if seen.shape is not None:
            self.said.append(seen)
            self.window.add(unpack(seen.shape.vector))
