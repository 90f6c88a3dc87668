"""The rollup of spending, which outlasts tasks and spaces. Both kinds of store keep it in one table of this form.

Each sum is kept by the hour and by the day, and in several shapes: under no label, under each label by itself, and
under all of its labels together. So a question about one label reads no more rows than that label has values, however
many other labels tell tasks apart.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from outrider_core.state.events import Label, Unreported

HOUR, DAY = 3_600, 86_400
NO_LABEL, ALL_LABELS = 0, 1
_MOST = 2**62  # so that a sum of absurd reports still fits its column
COLUMNS = "shape, span, start, digest, space, agent, model, labels, tokens, cost"
_KEY = "shape, span, start, digest"

_encode = msgspec.json.Encoder().encode
_decode_labels = msgspec.json.Decoder(dict[str, str]).decode


class UsageRow(msgspec.Struct, tag=5, array_like=True, frozen=True):
    """Backups hold these, so never reorder their fields. Names are bytes, since PostgreSQL's text cannot hold all."""

    shape: int
    span: int
    start: int
    digest: bytes
    space: bytes
    agent: bytes
    model: bytes
    labels: bytes
    tokens: int
    cost: int


class Question(NamedTuple):
    shapes: Sequence[int]
    columns: Sequence[str]  # any of "space", "agent", "model" and "day"
    since: int
    until: int


class Sum(NamedTuple):
    values: tuple[str | int, ...]  # for the question's columns; a day is its number since 1970
    labels: dict[str, str]
    tokens: int
    cost: int


def shape_of(names: Sequence[str]) -> int:
    if len(names) == 1:
        return xxh3_64_intdigest(names[0].encode()) >> 2 | 2
    return ALL_LABELS if names else NO_LABEL


def rows_of(space: str, reported: Iterable[Unreported]) -> list[tuple[Any, ...]]:
    """What to add to the table, in the order of `COLUMNS`."""
    sums: defaultdict[tuple[int, int, int, str, str, bytes], list[int]] = defaultdict(lambda: [0, 0])
    for report in reported:
        for shape, labels in _shapes(report.labels):
            for hour, agent, model, tokens, cost in report.lines:
                for span in (HOUR, DAY):
                    both = sums[shape, span, hour // span * span, agent, model, labels]
                    both[0] += tokens
                    both[1] += cost
    return [
        (
            shape,
            span,
            start,
            xxh3_128_digest(_encode(names) + labels),
            *map(str.encode, names),
            labels,
            min(tokens, _MOST),
            min(cost, _MOST),
        )
        for (shape, span, start, agent, model, labels), (tokens, cost) in sums.items()
        if (names := (space, agent, model)) and (tokens or cost)
    ]


def _shapes(labels: Sequence[Label]) -> Iterator[tuple[int, bytes]]:
    yield NO_LABEL, b"{}"
    yield from ((shape_of([name]), _labels_as_stored([(name, value)])) for name, value in labels)
    if labels:
        yield ALL_LABELS, _labels_as_stored(labels)


def _labels_as_stored(labels: Iterable[Label]) -> bytes:
    return _encode(dict(labels))


def adding(table: str, source: str, least: str) -> str:
    """The statement that adds rows. `least` is the database's name for that function."""
    sums = ", ".join(f"{name} = {least}(usage.{name}, {_MOST - 1}) + excluded.{name}" for name in ("tokens", "cost"))
    return f"INSERT INTO {table} AS usage ({COLUMNS}) {source} ON CONFLICT ({_KEY}) DO UPDATE SET {sums}"


def asking(table: str, question: Question) -> str:
    """Whole days are read by the day, and what lies before and after them by the hour. Only numbers go into it."""
    shapes, columns, since, until = question
    first_day = min(-(-since // DAY) * DAY, until)
    last_day = max(until // DAY * DAY, first_day)
    parts = " UNION ALL ".join(
        f"SELECT * FROM {table} WHERE shape = {shape:d} AND span = {span:d} AND start >= {start:d} AND start < {end:d}"
        for span, start, end in ((HOUR, since, first_day), (DAY, first_day, last_day), (HOUR, last_day, until))
        for shape in shapes
    )
    names = {"space": "space", "agent": "agent", "model": "model", "day": f"start / {DAY}"}
    groups = ", ".join([*(names[column] for column in columns), "labels"])
    return f"SELECT {groups}, sum(tokens), sum(cost) FROM ({parts}) AS rows GROUP BY {groups}"


def sums_in(rows: Iterable[Sequence[Any]]) -> list[Sum]:
    return [
        Sum(
            tuple(it.decode() if isinstance(it, bytes) else it for it in values),
            _decode_labels(labels),
            int(tokens),
            int(cost),
        )
        for *values, labels, tokens, cost in rows
    ]


def forgetting(space: str, labels: Iterable[Label]) -> Iterator[tuple[int, int, bytes, bytes]]:
    """For each label, the values that find its rows: their two shapes, the space, and text that their `labels` contain.

    That text cannot match inside another name or value, since JSON escapes any quote there.
    """
    for name, value in labels:
        yield ALL_LABELS, shape_of([name]), space.encode(), _labels_as_stored([(name, value)])[1:-1]
