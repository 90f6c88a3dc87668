"""Every rule that Outrider enforces. Nothing here does I/O, reads a clock or draws a random number.

Each part imports only those after it: engine, fastpath, rules, settings, detectors and routing, state, units and
patterns, native.
"""
