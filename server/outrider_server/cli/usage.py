"""`outrider usage`: who spent what, across spaces."""

import csv
import re
import sys
from typing import Annotated

from outrider import DEFAULT_ADDRESS
from outrider.models import UsageRow
from outrider_core.units import money
from outrider_server.cli._amounts import flag
from outrider_server.cli._client import Address, Json, connect, moment
from outrider_server.cli._output import complain, fail, print_json, print_table, printable, say

_ANSWER_SECONDS = 15.0
# A spreadsheet would run a cell that starts so, or turn it into a number or a date.
_NOT_TEXT = re.compile(r"\s*[-=+@＝＋－＠'\d.]|(?i:true|false)$")


def command(
    since: Annotated[str | None, flag("since", "From this time: 7d for a week ago, or an ISO 8601 time.")] = None,
    until: Annotated[str | None, flag("until", "Up to this time.")] = None,
    by: Annotated[
        str, flag("by", "Any of space, model, agent, day and label:NAME, with commas between.", metavar="FIELD,...")
    ] = "space",
    only_space: Annotated[str, flag("space", "Only this space; by default all.")] = "",
    as_csv: Annotated[bool, flag("csv", "Print CSV.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Add up what was spent, the most first. Times are taken to the whole hour, and days are in UTC."""
    if as_csv and as_json:
        fail("give --csv or --json, not both")
    fields = [field.strip() for field in by.split(",") if field.strip()]
    start, end = moment("--since", since), moment("--until", until)
    with connect(address, timeout=_ANSWER_SECONDS) as client:
        rows = client.usage(*fields, since=start, until=end, space=only_space)
        if only_space and not rows and only_space not in client.spaces():
            complain(f"warning: there is no space {only_space!r}; `outrider spaces` lists them")
    if as_json:
        print_json([{**row.values, "tokens": row.tokens, "cost_micros": row.cost_micros} for row in rows])
    elif as_csv:
        _print_csv(fields, rows)
    elif rows:
        _print_table(fields, rows)
    else:
        say("Nothing was spent in that time.")


def _print_table(fields: list[str], rows: list[UsageRow]) -> None:
    cells = [
        [*(value or "(none)" for value in row.values.values()), f"{row.tokens:,}", money(row.cost_micros)]
        for row in rows
    ]
    if len(rows) > 1:
        tokens, cost = sum(row.tokens for row in rows), sum(row.cost_micros for row in rows)
        cells.append(["total", *[""] * (len(fields) - 1), f"{tokens:,}", money(cost)])
    print_table([*fields, "tokens", f"cost ({rows[0].currency})"], cells)


def _print_csv(fields: list[str], rows: list[UsageRow]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*map(_as_text, fields), "tokens", "cost", "currency", "cost_micros"])
    for row in rows:
        values = (value if field == "day" else _as_text(value) for field, value in row.values.items())
        writer.writerow(
            [*values, row.tokens, money(row.cost_micros).replace(",", ""), _as_text(row.currency), row.cost_micros]
        )


def _as_text(value: str) -> str:
    """A leading apostrophe makes a spreadsheet take a cell for text."""
    return "'" * bool(_NOT_TEXT.match(value)) + printable(value)
