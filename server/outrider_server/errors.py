class StartupError(Exception):
    """The sidecar cannot start. The message says why, for the operator."""


class StoreError(Exception):
    """The store failed, or holds something that cannot be trusted."""


class Unavailable(Exception):
    """The call's outcome is unknown, and the client should try again."""
