"""A task from opening to purge, and what stops one: suspension, pauses, the watchdog and deadlock detection.

Of the rules, it may import `board`, `budgets` and `shared`.
"""
