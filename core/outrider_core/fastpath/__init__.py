"""A short cut through a batch for a simple put that succeeds.

Reading and filling messages through Python costs several times as much as such a write does, so it is read straight
from the wire. It passes the same checks and emits the same event as its handler. Any other field, a lock or a refusal
goes to the handler, which defines what is right. It may import `rules`, but not `engine`.
"""
