"""Deciding what becomes of a task that `tasks.suspension` has stopped. It may import every other subject."""
