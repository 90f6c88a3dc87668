"""The native board and its feed, in plain Python."""

from bisect import insort
from dataclasses import dataclass
from itertools import groupby

ENTRY_OVERHEAD = 240


@dataclass(slots=True)
class Entry:
    task: str
    key: str
    value: bytes | None
    is_json: bool
    version: int
    writer: str
    written_at: float
    due: float
    weight: int


class Board:
    def __init__(self, task):
        self.task = task
        self.histories = {}  # newest first
        self.keys = []
        self.size = 0

    @property
    def live_keys(self):
        return sum(history[0].value is not None for history in self.histories.values())

    def latest(self, key):
        history = self.histories.get(key)
        return history and history[0]

    def get(self, key):
        history = self.histories.get(key)
        return history[0] if history and history[0].value is not None else None

    def matches(self, key, version):
        entry = self.get(key)
        return version == (entry.version if entry else 0)

    def write(self, key, value, is_json, version, writer, written_at, due, keep):
        if (history := self.histories.get(key)) is None:
            history = self.histories[key] = []
            insort(self.keys, key)
        weight = ENTRY_OVERHEAD + len(key) + len(writer) + len(value or b"")
        history.insert(0, entry := Entry(self.task, key, value, is_json, version, writer, written_at, due, weight))
        self.size += weight
        while len(history) > keep + 1:
            self.size -= history.pop().weight
        return entry

    def erase(self, key):
        self.keys.remove(key)
        self.size -= sum(entry.weight for entry in self.histories.pop(key))

    def scan(self, prefix, after):
        return (entry for key in self.keys if key.startswith(prefix) and key > after and (entry := self.get(key)))


class Feed:
    def __init__(self, capacity):
        self.capacity = capacity
        self.entries = []
        self.floor = 0

    def append(self, entry):
        self.entries.append(entry)
        while sum(kept.weight for kept in self.entries) > self.capacity:
            self.floor = self.entries.pop(0).version

    def since(self, revision, task, prefix, page_bytes):
        news = [e for e in self.entries if e.version > revision and e.task == task and e.key.startswith(prefix)]
        page = []
        for _, transaction in groupby(news, lambda entry: entry.version):
            longer = [*page, *transaction]
            if page and sum(entry.weight for entry in longer) > page_bytes:
                return page, True
            page = longer
        return page, False
