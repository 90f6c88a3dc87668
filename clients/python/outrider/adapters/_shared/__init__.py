"""What the adapters share. It imports no framework.

The logic is written once, as coroutines. With `blocking=True` they never suspend, and `_coroutines.run` drives them.
"""
