"""How each event changes the world. Live calls and recovery run the same appliers, and none reads the settings."""

# Importing these registers their appliers.
from outrider_core.state.appliers import board, budgets, mail, purge, space, tasks, workflows  # noqa: F401
from outrider_core.state.appliers.registry import APPLIERS, apply_all, restore

__all__ = ["APPLIERS", "apply_all", "restore"]
