"""`outrider tasks`: live and archived tasks, newest first."""

from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer

from outrider import DEFAULT_ADDRESS
from outrider.models import TaskStatus
from outrider_server.cli._client import Address, Json, Label, Since, Space, StateFilter, Until, connect, find_tasks
from outrider_server.cli._figures import local_time, marked_money, out_of
from outrider_server.cli._output import complain, print_json, print_table, say

TABLE_ROWS = 100
NOTE_LENGTH = 80

Limit = Annotated[
    int | None,
    typer.Option(
        "--limit",
        envvar="OUTRIDER_LIMIT",
        min=1,
        max=10**9,
        help=f"At most this many; by default {TABLE_ROWS} in a table, and all in JSON.",
    ),
]


def command(
    state: StateFilter = None,
    label: Label = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """List root tasks, archived ones too, newest first."""
    most = limit or (None if as_json else TABLE_ROWS)
    with connect(address, space) as client:
        found = find_tasks(client, state, label, since, until)
        tasks = list(islice(found, most))
        if as_json:
            print_json([asdict(task) for task in tasks])
        elif not tasks:
            say(f"No such tasks in space {space!r}.")
        else:
            _print(tasks)
            if next(found, None):
                complain(f"These are the newest {most:,}; --limit shows more.")


def _print(tasks: list[TaskStatus]) -> None:
    rows = [_cells(task) for task in tasks]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    print_table(columns, ([row[column] for column in columns] for row in rows))


def _cells(task: TaskStatus) -> dict[str, str]:
    cost, estimated = task.spent.cost_micros or 0, task.estimated_tokens + task.unconfirmed_tokens
    return {
        "task": task.id,
        "state": task.state,
        "opened": local_time(task.opened_at),
        "tokens": out_of(task.spent.tokens, task.limits.tokens) + (f" ({estimated:,} estimated)" if estimated else ""),
        "turns": out_of(task.spent.turns, task.limits.turns),
        "cost": marked_money(cost, estimated, task.unpriced_tokens, task.currency)
        if cost or task.unpriced_tokens
        else "",
        "children": f"{task.descendants:,}" if task.descendants else "",
        "stage": task.stage,
        "awaits": f"{'approval' if task.awaits_approval else 'escalation'} {task.escalation}" * bool(task.escalation),
        "labels": " ".join(f"{name}={value}" for name, value in task.labels.items()),
        "note": task.note if len(task.note) <= NOTE_LENGTH else task.note[: NOTE_LENGTH - 1] + "…",
    }
