"""The ways in. Each decodes a call, gives it to `api.entry` and encodes the reply; none has rules of its own.

They may import `api`, `telemetry` and what lies below them.
"""
