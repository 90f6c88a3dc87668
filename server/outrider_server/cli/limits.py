"""`outrider limits`: what a task may still spend, and changing that."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import typer

from outrider import DEFAULT_ADDRESS
from outrider.models import Amounts, TaskStatus
from outrider_core.units import money
from outrider_server.cli import _amounts
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._figures import local_time
from outrider_server.cli._output import fail, print_json, print_table, say

_TITLES = {"cost_micros": "cost", "tokens": "tokens", "turns": "turns", "tool_calls": "tool calls", "time": "seconds"}


# These flags have no variables. One that was set for `run` or `resolve` would change a task that is only looked at.
def _set(name: str, what: str, **more: Any) -> Any:
    return typer.Option(f"--max-{name}", help=f"Set its limit of {what}.", **more)


def _add(name: str, what: str, **more: Any) -> Any:
    return typer.Option(f"--add-{name}", help=f"Add this to its limit of {what}.", **more)


def command(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="The task, or a child task as PARENT/NAME.")],
    max_cost: Annotated[str | None, _set("cost", "money, in whole units", metavar="MONEY")] = None,
    max_tokens: Annotated[int | None, _set("tokens", "tokens", min=0)] = None,
    max_turns: Annotated[int | None, _set("turns", "turns", min=0)] = None,
    max_tool_calls: Annotated[int | None, _set("tool-calls", "tool calls", min=0)] = None,
    max_time: Annotated[float | None, _set("time", "running time, in seconds", min=0)] = None,
    cost: Annotated[str | None, _add("cost", "money, in whole units", metavar="MONEY")] = None,
    tokens: Annotated[int | None, _add("tokens", "tokens", min=0)] = None,
    turns: Annotated[int | None, _add("turns", "turns", min=0)] = None,
    tool_calls: Annotated[int | None, _add("tool-calls", "tool calls", min=0)] = None,
    time: Annotated[float | None, _add("time", "running time, in seconds", min=0)] = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Show what is left of a task's limits and of the budgets above it, or raise or lower its limits."""
    to = _amounts.given(
        "--max-cost", max_cost, tokens=max_tokens, turns=max_turns, tool_calls=max_tool_calls, time=max_time
    )
    add = _amounts.given("--add-cost", cost, tokens=tokens, turns=turns, tool_calls=tool_calls, time=time)
    with connect(address, space) as client:
        status = (task := client.task(task_id)).status()
        if unset := [name for name in add if getattr(status.limits, name) is None and name not in to]:
            fail(f"task {task_id!r} has no limit of {_TITLES[unset[0]]} to add to; a --max flag sets one")
        if to or add:
            task._call("raise_limits", {"to": to, "add": add})
            status = task.status()
    if as_json:
        facts = asdict(status)
        print_json(
            {
                name: facts[name]
                for name in ("id", "state", "currency", "limits", "spent", "held", "remaining", "budgets")
            }
        )
        return
    say(f"Task {status.id} is {status.state}" + (f": {status.note}" if status.note else "."))
    if rows := list(_rows(status)):
        print_table(("limit of", "on", "spent", "limit", "left"), rows)
    else:
        say("Nothing limits it.")
    if (to or add) and status.state == "suspended":
        say("It stays suspended until it is decided: see `outrider escalations`, and then run `outrider resolve`.")


def _rows(status: TaskStatus) -> Iterator[tuple[str, ...]]:
    def shown(amounts: Amounts, name: str) -> str:
        amount = getattr(amounts, name) or 0
        return money(amount, status.currency) if name == "cost_micros" else f"{amount:,.0f}"

    for name, title in _TITLES.items():
        if getattr(status.limits, name) is not None:
            yield "the task", title, *(shown(it, name) for it in (status.spent, status.limits, status.remaining))
        elif getattr(status.remaining, name) is not None and "/" in status.id:
            yield "what is above it", title, shown(status.spent, name), "", shown(status.remaining, name)
    for budget in status.budgets:
        whose = f"{budget.label or 'the space'}, until {local_time(budget.ends_at, 'minutes')}"
        for name in [name for name in _TITLES if getattr(budget.limits, name) is not None]:
            yield whose, _TITLES[name], *(shown(it, name) for it in (budget.spent, budget.limits, budget.remaining))
