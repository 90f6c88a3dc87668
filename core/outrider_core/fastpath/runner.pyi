from typing import Any

from outrider_core.rules.shared import Call

__all__ = ["run_fast"]

def run_fast(call: Call, commands: list[Any], start: int) -> tuple[int, bytes]:
    """Stops before a call that needs its handler, or after one that concerns a waiter.

    Returns where it stopped, and the results so far as a serialised BatchResponse.
    """
