"""The three ways in which a handler ends without doing what it was asked."""

from collections.abc import Callable
from typing import Any

from outrider.v1.common_pb2 import Limit, Reason, Refusal
from outrider_core.state.waits import Blocker, Topic


class Invalid(Exception):
    """The request is malformed: the caller's mistake. Raised before anything changes."""


class Refuse(Exception):
    """The rules say no. Its cause may pass, so a repeat under the same `request_id` is judged afresh.

    A refusal that suspended a task is `final`: it took effect, so a repeat gets it again until the task is resumed.
    """

    final = False

    def __init__(self, reason: Reason.ValueType, message: str, **facts: Any) -> None:
        self.refusal = Refusal(reason=reason, message=message, **facts)


class Park(Exception):
    """Not yet: run the request again when one of these topics is touched.

    `exhausted` says that those queued behind it on the first topic need not be tried either. `hopeless` is a quick test
    that running it again for its own topics would only park it again.
    """

    def __init__(
        self,
        *topics: Topic,
        blocker: Blocker | None = None,
        exhausted: bool = False,
        hopeless: Callable[[], bool] | None = None,
    ) -> None:
        self.hopeless = hopeless
        self.topics = topics
        self.blocker = blocker
        self.exhausted = exhausted


def over_limit(reason: Reason.ValueType, what: str, size: float, name: str, limit: float) -> Refuse:
    return Refuse(
        reason,
        f"{what} is {size:,}, over the limit of {limit:,} set by {name}",
        limit=Limit(name=name, value=limit, requested=size),
    )


def reason_name(reason: int) -> str:
    return Reason.Name(Reason.ValueType(reason)).removeprefix("REASON_").lower()


def quoted(name: str) -> str:
    """A user's name, short enough for a sentence."""
    return repr(name if len(name) <= 120 else name[:119] + "…")
