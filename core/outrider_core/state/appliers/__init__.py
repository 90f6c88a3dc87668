"""How each event changes the world. Live calls and recovery run the same appliers, and none reads the settings."""

from outrider_core.state.appliers import board, budgets, mail, space, tasks, workflows  # noqa: F401  (they register)
from outrider_core.state.appliers.registry import APPLIERS, apply_all, restore

__all__ = ["APPLIERS", "apply_all", "restore"]
