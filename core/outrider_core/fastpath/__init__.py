"""A short cut through a batch for its three commonest calls: a simple put, reserve or settle that succeeds.

Reading and filling messages through Python costs several times as much as the rules do, so these calls are read
straight from the wire. They pass the same checks and emit the same events as their handlers. Any other field, a lock,
a price or a refusal goes to the handler, which defines what is right. It may import `rules`, but not `engine`.
"""
