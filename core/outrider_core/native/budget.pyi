from typing import final

@final
class Budget:
    """Counters are indexed as in `state.counters`."""

    def __init__(self, task: str, parent: Budget | None) -> None: ...
    @property
    def task(self) -> str: ...
    def set_limits(self, limits: tuple[int | None, ...]) -> None: ...
    def shortfalls(self, tokens: int, cost: int, turns: int, tool_calls: int) -> tuple[tuple[str, int, bool], ...]:
        """Each limit in the way, as (task, counter, only because of holds). Those really spent come first."""
    def nearly_spent(self, share: float) -> tuple[tuple[str, int], ...]: ...
    def remaining(self) -> list[int | None]:
        """For each limited counter, the least room at any level; None where no level has a limit."""
    def hold(self, tokens: int, cost: int) -> None:
        """Adds to what is held. Negative amounts release it."""
    def spend(self, agent: str, model: str, amounts: tuple[int, ...]) -> bool:
        """Negative amounts refund. Returns whether this opened a new line in the ledger."""
    def spent(self) -> list[int]: ...
    def held(self) -> list[int]: ...
    def has_spent(self, agent: str) -> bool: ...
    def lines(self) -> list[tuple[str, str, tuple[int, ...]]]:
        """This budget's own spending, by agent and model."""
