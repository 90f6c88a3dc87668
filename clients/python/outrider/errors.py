"""What a call can raise."""

from typing import Any

from outrider.models import Entry, Limit, Refusal, Wait


class OutriderError(Exception):
    pass


class InvalidCall(OutriderError, ValueError):
    """The call was malformed, and changed nothing."""


class AccessDenied(OutriderError):
    """The token is missing, unknown or not allowed to make this call, or the sidecar's certificate is not trusted."""


class Unavailable(OutriderError):
    """No answer came before the deadline. The call may or may not have taken effect."""


class Refused(OutriderError):
    """The rules said no. Branch on `reason`; `refusal` has every fact."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.refusal,)

    @property
    def reason(self) -> str:
        return self.refusal.reason

    @property
    def limit(self) -> Limit | None:
        return self.refusal.limit


class Conflict(Refused):
    """The key is not at the version named."""

    @property
    def current(self) -> Entry | None:
        return self.refusal.current


class Locked(Refused):
    """Another acquisition holds the key, or (with the reason "lock_lost") the caller's own lease has lapsed."""

    @property
    def holder(self) -> str | None:
        return self.refusal.lock.holder if self.refusal.lock else None


class BudgetExceeded(Refused):
    """There is no room. With the reason "held", there may be once other calls settle."""


class Deadlock(Refused):
    """The wait could never end."""

    @property
    def cycle(self) -> tuple[Wait, ...]:
        return self.refusal.cycle
