"""What is remembered between the model calls of a task, whichever guard makes them."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from outrider.adapters._shared.stop import Stopped

if TYPE_CHECKING:
    from outrider.adapters._shared.sidecar import Sidecar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(OrderedDict[Key, Value]):
    """Forgets what was set longest ago."""

    def __init__(self, size: int = 256) -> None:
        super().__init__()
        self._size = size

    def __setitem__(self, key: Key, value: Value) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self._size:
            self.popitem(last=False)


@dataclass(slots=True)
class AgentMemory:
    advice: dict[tuple[str, ...], str] = field(default_factory=dict)  # by the reasons that it is about
    awaited: Recent[str, str] = field(default_factory=Recent)  # the tool of each call that has no result yet
    news: Recent[int, None] = field(default_factory=Recent)  # hashes of the prompts that have been reported
    lock_tokens: dict[str, int] = field(default_factory=dict)  # of the locks that its model has taken
    barred: set[str] = field(default_factory=set)  # those that `talk` does not let it write to


@dataclass(slots=True)
class TaskMemory:
    id: str
    # How to open the task, after any ancestors, until the sidecar has answered that. Empty if that is another's job.
    openings: Sequence[dict[str, Any]] = ()
    is_request: bool = False  # see `RequestTasks`
    is_gone: Callable[[], object] | None = None  # whether the request's caller has left
    sidecar: "Sidecar | None" = None  # the connection that it was last used on
    has_ended: bool = False
    agents: defaultdict[str, AgentMemory] = field(default_factory=lambda: defaultdict(AgentMemory))
    # The tool calls in metered replies, by id, each with the time at which it was allowed.
    metered_calls: Recent[str, float] = field(default_factory=Recent)
    work: str = ""
    stop: Stopped | None = None
