# Generated from _async/renewal.py by `make proto`.
from collections.abc import Callable

from outrider._background.blocking import Flag, Job
from outrider._transport.blocking import Transport
from outrider._transport.methods import Fields
from outrider.errors import OutriderError, Unavailable

RENEWALS_PER_TTL = 3


class Renewal:
    """Keeps a lock, a hold or a step's lease alive until it is stopped or lost."""

    def __init__(
        self, transport: Transport, method: str, fields: Fields, ttl: float, on_lost: Callable[[], None] = lambda: None
    ) -> None:
        self.lost = False
        self._stopped = Flag()
        self._job = Job(self._renew, transport, method, fields, ttl, on_lost)

    def _renew(
        self, transport: Transport, method: str, fields: Fields, ttl: float, on_lost: Callable[[], None]
    ) -> None:
        while not self._stopped.wait(ttl / RENEWALS_PER_TTL):
            try:
                transport.call(method, fields)
            except Unavailable:
                continue  # while the sidecar is down, its clock stands still
            except OutriderError:
                if not self._stopped.is_set():
                    self.lost = True
                    on_lost()
                return

    def stop(self) -> None:
        self._stopped.set()
        self._job.cancel()
