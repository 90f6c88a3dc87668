"""Who is waiting, and who has been seen lately. Neither is stored: a wait belongs to a connection."""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar

# What a waiter wants to hear about, such as ("lock", task, key).
Topic = tuple[str, ...]
Key = TypeVar("Key")

_MOST_HANDLES = 256
_MOST_NAMES = 1024
_MOST_REFUSED = 20


class Wanted(NamedTuple):
    """What one request would lock."""

    keys: tuple[str, ...]
    is_prefix: bool

    @property
    def is_wide(self) -> bool:
        return self.is_prefix or len(self.keys) > 1


class Blocker(NamedTuple):
    """A wait's edge in the wait-for graph."""

    kind: Literal["lock", "reply", "task"]
    task: str  # where the lock, the sender or the awaited task is
    name: str  # the key or the sender
    wanted: Wanted | None = None  # for a lock


@dataclass(eq=False, slots=True)
class Waiter:
    command: Any  # what to run again; the state does not look inside
    task: str
    agent: str
    handle: str
    topics: tuple[Topic, ...]
    blocker: Blocker | None
    arrival: int = 0  # its place among all waiters, which it keeps when it moves to another topic
    hopeless: Callable[[], bool] | None = None
    began_at: float = 0.0
    agent_task: str = ""

    @property
    def home(self) -> str:
        """The task that its agent works in, though it may wait on the space's board."""
        return self.task or self.agent_task


class Refused(NamedTuple):
    tasks: frozenset[str]  # those that the cycle passes through
    described: bytes  # a RefusedCycle of the contract


class Waits:
    def __init__(self) -> None:
        self.count = 0
        self.by_topic: dict[Topic, OrderedDict[Waiter, None]] = {}
        # The wait-for graph. A wait that anyone could end is not in it, but still shows that its handle is alive.
        self.by_handle: dict[str, list[Waiter]] = {}
        self.waiting_handles: Counter[str] = Counter()
        self.touched: dict[Topic, None] = {}
        # A write looks up its own key's prefixes, instead of asking every watcher.
        self.watched_lengths: Counter[int] = Counter()
        self.refused: deque[Refused] = deque(maxlen=_MOST_REFUSED)
        self._arrivals = 0
        self._out_of_order: set[Topic] = set()

    def in_order(self, topic: Topic) -> Iterable[Waiter]:
        if topic in self._out_of_order:
            self._out_of_order.remove(topic)
            self.by_topic[topic] = OrderedDict.fromkeys(sorted(self.by_topic[topic], key=attrgetter("arrival")))
        return self.by_topic.get(topic, ())

    def add(self, waiter: Waiter) -> None:
        if waiter.arrival:
            self._out_of_order.update(waiter.topics)
        else:
            waiter.arrival = self._arrivals = self._arrivals + 1
        self.count += 1
        self.waiting_handles[waiter.handle] += 1
        self._join_graph(waiter)
        for topic in waiter.topics:
            self.by_topic.setdefault(topic, OrderedDict())[waiter] = None
            if topic[0] == "board":
                self.watched_lengths[len(topic[2])] += 1

    def block(self, waiter: Waiter, blocker: Blocker | None) -> None:
        """Changes what a waiter that goes on waiting is blocked by."""
        if blocker != waiter.blocker:
            self.unblock(waiter)
            waiter.blocker = blocker
            self._join_graph(waiter)

    def _join_graph(self, waiter: Waiter) -> None:
        if waiter.handle and waiter.blocker:
            self.by_handle.setdefault(waiter.handle, []).append(waiter)

    def unblock(self, waiter: Waiter) -> None:
        """Takes it out of the wait-for graph."""
        if waiter.handle and waiter.blocker:
            others = self.by_handle[waiter.handle]
            others.remove(waiter)
            if not others:
                del self.by_handle[waiter.handle]
        waiter.blocker = None

    def remove(self, waiter: Waiter) -> None:
        self.count -= 1
        _count_down(self.waiting_handles, waiter.handle)
        self.unblock(waiter)
        for topic in waiter.topics:
            queue = self.by_topic[topic]
            del queue[waiter]
            if not queue:
                del self.by_topic[topic]
                self._out_of_order.discard(topic)
            if topic[0] == "board":
                _count_down(self.watched_lengths, len(topic[2]))
            elif topic[0] == "wide":  # others may have been queueing behind it
                self.touch("locks", topic[1])
        waiter.topics = ()

    def touch(self, *topic: str) -> None:
        if topic in self.by_topic:
            self.touched[topic] = None

    def touch_key(self, task: str, key: str) -> None:
        for length in self.watched_lengths:
            self.touch("board", task, key[:length])


def _count_down(counts: Counter[Key], key: Key) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]


class Presence:
    """When each handle of each agent name last called."""

    __slots__ = ("by_agent",)

    def __init__(self) -> None:
        self.by_agent: dict[str, dict[str, float]] = {}

    def see(self, agent: str, handle: str, now: float) -> None:
        handles = self.by_agent.get(agent)
        if handles is None:
            if len(self.by_agent) >= _MOST_NAMES:
                del self.by_agent[next(iter(self.by_agent))]
            handles = self.by_agent[agent] = {}
        if handle not in handles and len(handles) >= _MOST_HANDLES:
            del handles[min(handles, key=handles.__getitem__)]
        handles[handle] = now
