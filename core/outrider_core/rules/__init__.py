"""Handlers: each checks a request against the state, then emits events."""
