"""Who is waiting, and who has been seen lately. Neither is stored: a wait belongs to a connection."""

from collections import Counter, OrderedDict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# What a waiter wants to hear about, such as ("lock", task, key).
Topic = tuple[str, ...]

_MOST_HANDLES = 256
_MOST_NAMES = 1024


class Blocker(NamedTuple):
    """A wait's edge in the wait-for graph."""

    kind: Literal["lock", "reply", "task"]
    task: str  # where the lock, the sender or the awaited task is
    name: str  # the key or the sender


@dataclass(eq=False, slots=True)
class Waiter:
    command: Any  # what to run again; the state does not look inside
    task: str
    agent: str
    handle: str
    topics: tuple[Topic, ...]
    blocker: Blocker | None


class Waits:
    def __init__(self) -> None:
        self.count = 0
        self.by_topic: dict[Topic, OrderedDict[Waiter, None]] = {}
        self.by_handle: dict[str, list[Waiter]] = {}
        self.touched: dict[Topic, None] = {}
        # A write looks up its own key's prefixes, instead of asking every watcher.
        self.watched_lengths: Counter[int] = Counter()

    def add(self, waiter: Waiter) -> None:
        self.count += 1
        if waiter.handle and waiter.blocker:
            self.by_handle.setdefault(waiter.handle, []).append(waiter)
        for topic in waiter.topics:
            self.by_topic.setdefault(topic, OrderedDict())[waiter] = None
            if topic[0] == "board":
                self.watched_lengths[len(topic[2])] += 1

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
        self.unblock(waiter)
        for topic in waiter.topics:
            queue = self.by_topic[topic]
            del queue[waiter]
            if not queue:
                del self.by_topic[topic]
            if topic[0] == "board":
                self.watched_lengths -= Counter([len(topic[2])])
        waiter.topics = ()

    def touch(self, *topic: str) -> None:
        if topic in self.by_topic:
            self.touched[topic] = None

    def touch_key(self, task: str, key: str) -> None:
        for length in self.watched_lengths:
            self.touch("board", task, key[:length])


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
