"""`outrider cost`: where a task's tokens and money went."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider.models import CostLine, TaskStatus
from outrider_core.state import counters
from outrider_core.units import money
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._figures import marked_money, out_of
from outrider_server.cli._output import print_json, print_table, say

Totals = dict[str, int]

_HEADINGS = {
    "input_tokens": "input",
    "cached_tokens": "cached",
    "output_tokens": "output",
    "cost_micros": "cost",
    "turns": "turns",
    "tool_calls": "tool calls",
    "estimated_tokens": "estimated",
    "unpriced_tokens": "unpriced",
    "unconfirmed_tokens": "unconfirmed",
    "overrun_tokens": "overrun",
}


def command(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="The task, or a child task as PARENT/NAME.")],
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Show what a task and its descendants spent, by agent, model and child."""
    with connect(address, space) as client:
        task = client.task(task_id)
        status, lines = task.status(), task.cost()
    total = _add_up(lines)
    views = {
        "agent": _group(lines, lambda line: line.agent),
        "model": _group(lines, lambda line: line.model),
        "child": _group(lines, lambda line: line.task[len(task_id) + 1 :].partition("/")[0]),
    }
    if as_json:
        listed = {f"by_{view}": [{view: name, **sums} for name, sums in rows] for view, rows in views.items()}
        print_json({"task": asdict(status), "total": total, **listed, "lines": [asdict(line) for line in lines]})
        return
    _print_summary(status, total)
    for view, rows in views.items():
        if any(name for name, _ in rows):
            say()
            _print_view(view, rows, total, status.currency)


def _add_up(lines: Sequence[CostLine]) -> Totals:
    return {counter: sum(getattr(line, counter) for line in lines) for counter in counters.ALL}


def _group(lines: Sequence[CostLine], name_of: Callable[[CostLine], str]) -> list[tuple[str, Totals]]:
    """The biggest spender first."""
    groups = defaultdict(list)
    for line in lines:
        groups[name_of(line)].append(line)
    rows = [(name, _add_up(members)) for name, members in groups.items()]
    return sorted(rows, key=lambda row: (-row[1]["cost_micros"], -row[1]["tokens"], row[0]))


def _print_summary(status: TaskStatus, total: Totals) -> None:
    spent, most = f"{out_of(total['tokens'], status.limits.tokens)} tokens", status.limits.cost_micros
    if total["cost_micros"] or most is not None:
        spent += (
            f", costing {money(total['cost_micros'])}"
            + ("" if most is None else f" of {money(most)}")
            + f" {status.currency}"
        )
    say(f"Task {status.id} is {status.state}, and has spent {spent}.")
    for tokens, words in (
        (status.held.tokens, "more are held by calls in flight"),
        (total["estimated_tokens"], "are estimated: the provider gave no count of them"),
        (total["unpriced_tokens"], "are unpriced: give their model a price under `prices`"),
        (total["unconfirmed_tokens"], "are unconfirmed: their holds expired unsettled"),
        (total["overrun_tokens"], "are overrun: settled beyond what was held"),
    ):
        if tokens:
            say(f"{tokens:,} {words}.")
    for stop in status.stops:
        if stop.reason in ("token_limit", "cost_limit", "space_budget", "label_budget"):
            say(f"Calls that {stop.reason} {'would have refused' if stop.shadow else 'refused'}: {stop.count:,}.")


def _cost(sums: Totals) -> str:
    return marked_money(sums["cost_micros"], sums["estimated_cost_micros"], sums["unpriced_tokens"])


def _print_view(view: str, rows: list[tuple[str, Totals]], total: Totals, currency: str) -> None:
    shown = [counter for counter in _HEADINGS if total[counter]]
    measure, headings = (
        "cost_micros" if total["cost_micros"] else "tokens",
        _HEADINGS | {"cost_micros": f"cost ({currency})"},
    )
    unnamed = "(the task itself)" if view == "child" else "(not named)"
    cells = (
        [
            name or unnamed,
            f"{sums['tokens']:,}",
            f"{sums[measure] / (total[measure] or 1):.0%}",
            *(_cost(sums) if counter == "cost_micros" else f"{sums[counter]:,}" for counter in shown),
        ]
        for name, sums in rows
    )
    print_table([view, "tokens", "share", *(headings[counter] for counter in shown)], cells)
