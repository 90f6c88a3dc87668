"""Saying that a quota is nearly reached, before it refuses anything."""

import logging
from collections.abc import Iterable

from outrider.v1.cluster_pb2 import Concern

log = logging.getLogger(__name__)


class QuotaLog:
    """Logs each when it becomes a concern, when it is as good as full, and when it has room again."""

    def __init__(self) -> None:
        self._logged: dict[tuple[str, str, str], bool] = {}

    def update(self, concerns: Iterable[Concern]) -> None:
        present = {}
        for concern in concerns:
            key = concern.space, concern.subject, concern.task
            present[key] = is_full = concern.used_share >= 0.98 or self._logged.get(key, False)
            if self._logged.get(key) != is_full:
                log.warning("%s%s", f"space {concern.space!r}: " if concern.space else "", concern.message)
        for space, subject, _ in self._logged.keys() - present.keys():
            log.info("%s%s has room again", f"space {space!r}: " if space else "", subject)
        self._logged = present
