"""The handlers, by subject. Each checks a request against the world, and then emits events.

A subject imports only those after it: spaces, escalation, workflows, messaging, tasks, board and budgets, shared.
"""
