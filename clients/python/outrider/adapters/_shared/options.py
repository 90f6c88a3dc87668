import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict

from outrider import _wire
from outrider.adapters._shared.stop import Stopped
from outrider.errors import InvalidCall


class Options(TypedDict, total=False):
    """What every adapter takes as keywords. docs/adapters/index.md explains each."""

    shadow: bool
    on_unavailable: Literal["allow", "refuse"]
    timeout: float
    wait: float
    max_output_tokens: int | None
    stream_usage: bool
    talks_to: str | None
    on_stop: Callable[[Stopped], object] | None


@dataclass(frozen=True, slots=True)
class Settings:
    shadow: bool = False
    on_unavailable: Literal["allow", "refuse"] = "allow"
    timeout: float = 5.0  # longer than a takeover, which is no outage
    wait: float = 300.0
    max_output_tokens: int | None = None
    stream_usage: bool = True
    talks_to: str | None = None
    on_stop: Callable[[Stopped], object] | None = None


def settings_of(options: Options) -> Settings:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"unknown option {unknown[0]!r}; an adapter takes {', '.join(Options.__annotations__)}")
    it = Settings(**options)
    _wire.positive("timeout", it.timeout)
    cap = it.max_output_tokens
    for name, valid, expected in (
        ("shadow", isinstance(it.shadow, bool), "True or False"),
        ("stream_usage", isinstance(it.stream_usage, bool), "True or False"),
        ("on_unavailable", it.on_unavailable in ("allow", "refuse"), '"allow" or "refuse"'),
        ("wait", isinstance(it.wait, int | float) and 0 <= it.wait <= math.inf, "a number of seconds"),
        ("max_output_tokens", cap is None or (type(cap) is int and cap > 0), "a whole number above 0"),
        ("talks_to", isinstance(it.talks_to, str | None) and it.talks_to != "", "the name of an agent or group"),
        ("on_stop", it.on_stop is None or callable(it.on_stop), "a function"),
        ("on_stop", not inspect.iscoroutinefunction(it.on_stop), "a function that is not async"),
    ):
        if not valid:
            raise InvalidCall(f"{name} must be {expected}, not {getattr(it, name)!r}")
    return it
