"""`outrider hook`: one event of a coding agent, judged by the sidecar.

`process`, `events` and `replies` run in the hook's own short life, and use only the standard library's quickest
modules. `guard` and `files` are a client of the sidecar, and usually run inside it, called by the local channel.
"""

METHOD = "/outrider.local/Hook"
