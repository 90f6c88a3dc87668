"""Answering GetUsage from the store's rollup."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from outrider.v1.cluster_pb2 import GetUsageRequest, GetUsageResponse
from outrider_core.patterns import matches
from outrider_core.rules.shared.outcomes import Invalid, quoted
from outrider_core.rules.shared.paging import page
from outrider_server.stores.base import Store
from outrider_server.stores.usage import HOUR, NO_LABEL, Question, Sum, shape_of

FIELDS = ("space", "model", "agent", "day")
_LABEL = "label:"
_END_OF_TIME = 2**40
_MOST = 2**63 - 1


class Plan:
    def __init__(self, request: GetUsageRequest, patterns: Sequence[str]) -> None:
        """`patterns` are the spaces that the caller may see. Raises `Invalid`."""
        self._request, self._patterns = request, patterns
        for field in request.by:
            if field not in FIELDS and not (field.startswith(_LABEL) and field != _LABEL):
                raise Invalid(f"usage cannot be added up by {quoted(field)}; use {', '.join(FIELDS)} or label:NAME")
        if len(set(request.by)) < len(request.by):
            raise Invalid("usage can be added up by each field only once")
        since, until = request.since, request.until or _END_OF_TIME
        if not (math.isfinite(since) and math.isfinite(until) and since <= until):
            raise Invalid("since and until must be times, and in that order")
        self._names = [field.removeprefix(_LABEL) for field in request.by if field not in FIELDS]
        self._needs_space = bool(request.space) or "*" not in patterns
        self._columns = [it for it in FIELDS if it in request.by or (it == "space" and self._needs_space)]
        first, last = (min(max(it, 0), _END_OF_TIME) / HOUR for it in (since, until))
        self._span = math.floor(first) * HOUR, math.ceil(last) * HOUR

    async def answer(self, store: Store, currency: str) -> GetUsageResponse:
        """Unlabelled spending is the total minus the labelled spending, so both are read in one snapshot."""
        shapes = [NO_LABEL, *([shape_of(self._names)] if self._names else [])]
        totals: defaultdict[tuple[str, ...], list[int]] = defaultdict(lambda: [0, 0])
        for found in await store.usage(Question(shapes, self._columns, *self._span)):
            if self._is_wanted(found):
                self._add(totals[self._key(found, found.labels)], found, 1)
                if found.labels:
                    self._add(totals[self._key(found, {})], found, -1)
        rows = sorted((-cost, -tokens, key) for key, (tokens, cost) in totals.items() if tokens or cost)
        sized = ((row, 32 + sum(map(len, row[2]))) for row in rows[self._request.offset :])
        shown, more = page(sized)
        response = GetUsageResponse(more=more, currency=currency)
        for cost, tokens, key in shown:
            response.rows.add(values=key, tokens=min(-tokens, _MOST), cost_micros=min(-cost, _MOST))
        return response

    def _is_wanted(self, found: Sum) -> bool:
        if not self._needs_space:
            return True
        space = str(found.values[0])
        return self._request.space in ("", space) and matches(space, self._patterns)

    @staticmethod
    def _add(both: list[int], found: Sum, sign: int) -> None:
        both[0] += sign * found.tokens
        both[1] += sign * found.cost

    def _key(self, found: Sum, labels: dict[str, str]) -> tuple[str, ...]:
        values = dict(zip(self._columns, found.values, strict=True))
        if "day" in values:
            values["day"] = (date(1970, 1, 1) + timedelta(int(values["day"]))).isoformat()
        return tuple(
            str(values[it]) if it in values else labels.get(it.removeprefix(_LABEL), "") for it in self._request.by
        )
