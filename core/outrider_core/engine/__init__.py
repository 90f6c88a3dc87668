"""Runs requests against one space: retries, waiting, timers and archived tasks. What a request means is in `rules`.

The server drives it through `space.Space`. It may import all the rest of the core.
"""
