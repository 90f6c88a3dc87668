from collections.abc import Iterator
from typing import final

@final
class Entry:
    writer_task: str | None
    @property
    def task(self) -> str: ...
    @property
    def key(self) -> str: ...
    @property
    def value(self) -> bytes | None:
        """None records a deletion."""
    @property
    def writer(self) -> str: ...
    @property
    def older(self) -> Entry | None: ...
    @property
    def version(self) -> int: ...
    @property
    def written_at(self) -> float: ...
    @property
    def due(self) -> float:
        """When it expires, on the space clock; 0 for never."""
    @property
    def is_json(self) -> bool: ...
    @property
    def is_cut(self) -> bool:
        """Whether the versions before this one have been dropped."""
    @property
    def weight(self) -> int:
        """Bytes of memory, overhead included."""

@final
class Board:
    erased_through: int
    """The highest version of any key that was erased."""
    def __init__(self, task: str) -> None: ...
    @property
    def size(self) -> int: ...
    @property
    def live_keys(self) -> int: ...
    def get(self, key: str) -> Entry | None: ...
    def latest(self, key: str) -> Entry | None:
        """Like `get`, but also gives the record of a deletion."""
    def matches(self, key: str, version: int) -> bool:
        """Whether the key is at this version. Version 0 means absent."""
    def write(
        self,
        key: str,
        value: bytes | None,
        is_json: bool,
        version: int,
        writer: str,
        written_at: float,
        due: float,
        keep: int,
        is_cut: bool = False,
    ) -> Entry:
        """Adds a version, and keeps `keep` older ones."""
    def erase(self, key: str) -> None:
        """Forgets a key and its history."""
    def scan(self, prefix: str, after: str, with_deleted: bool = False) -> Iterator[Entry]: ...
    def recall(self, revision: int, prefix: str, capacity: int) -> Feed | None:
        """The changes since a revision, from the keys' histories. None if some may be gone, or they are too many."""
    def capture(self) -> list[Entry]:
        """The latest entry of every key, deletions too."""

@final
class Feed:
    floor: int
    """Changes at or below this revision may have been dropped."""
    def __init__(self, capacity: int) -> None: ...
    def append(self, entry: Entry) -> None: ...
    @property
    def purges(self) -> int:
        """How often `forget` has been called."""
    def forget(self, root: str) -> None:
        """Drops the changes to the boards of a task and its descendants."""
    def since(self, revision: int, task: str, prefix: str, page_bytes: int) -> tuple[list[Entry], bool]:
        """A page of changes that splits no transaction, and whether more follow."""

def json_depth(text: bytes) -> int: ...
