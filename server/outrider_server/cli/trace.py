"""`outrider trace`: what happened in a task and its descendants, with the grounds for each decision and stop."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from outrider import DEFAULT_ADDRESS
from outrider.models import TraceEntry
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._figures import local_time
from outrider_server.cli._output import print_json, say
from outrider_server.cli._traces import read_trace

# Columns line up unless a name is longer than this.
WIDEST_NAME = 40


def command(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="The task, or a child task as PARENT/NAME.")],
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Show what happened in a task and its descendants, and why."""
    with connect(address, space) as client:
        status, entries, dropped = trace = read_trace(client, task_id)
    if as_json:
        print_json(trace.as_json())
        return
    say(f"Task {task_id} is {status.state}" + (f": {status.note}" if status.note else "."))
    if dropped:
        say(f"{dropped:,} older entries are no longer kept.")
    say()
    _print(task_id, entries)


def _print(root: str, entries: list[tuple[str, TraceEntry]]) -> None:
    names = [f"{member}/{entry.agent}"[len(root) + 1 :] or "-" for member, entry in entries]
    name_width = min(max(map(len, names), default=0), WIDEST_NAME)
    kind_width = max((len(entry.kind) for _, entry in entries), default=0)
    for name, (_, entry) in zip(names, entries, strict=True):
        say(f"{local_time(entry.at, 'milliseconds')}  {name:{name_width}}  {entry.kind:{kind_width}}  {_line(entry)}")
        for line in _grounds(entry):
            say(f"    {line}")


def _line(entry: TraceEntry) -> str:
    details = entry.details
    if entry.kind in ("chat", "tool_call", "tool_result"):
        return f"{'from' if entry.kind == 'tool_result' else 'to'} {details['to']}: {entry.text}"
    return f"[{details['reason']}] {entry.text}" if "reason" in details else entry.text


def _grounds(entry: TraceEntry) -> Iterator[str]:
    details = entry.details
    if "from_stage" in details:
        chooser = "its worker" if details.get("agents") else "a person" if "approval" in details else ""
        undecided = f"the stage that {chooser} names" if chooser else "nowhere"
        attempt = f", on attempt {details['attempt']}" if "attempt" in details else ""
        yield f"from {details['from_stage']} to {details.get('to_stage') or undecided}{attempt}"
    if "escalation" in details:
        yield f"escalation {details['escalation']}"
    for tried in details.get("tried", ()):
        yield from _rule(tried)
    if limit := details.get("limit"):
        figures = ", ".join(f"{key} {limit[key]:,.15g}" for key in ("used", "held", "requested") if limit[key])
        yield f"{limit['name']} is {limit['value']:,.15g}" + (f"; {figures}" if figures else "")
    if pattern := [f"{key} {details[key]:g}" for key in ("count", "period", "similarity") if key in details]:
        yield ", ".join(pattern)
    for wait in details.get("cycle", ()):
        yield f"{wait['agent']} waits for {wait['kind']} {wait['target']}, blocked by {wait['blocked_by']}"
    for quote in details.get("evidence", ()):
        recipient = f" to {quote['recipient']}" if quote["recipient"] else ""
        yield f"> {quote['sender']}{recipient}: {quote['text']}"


def _rule(tried: dict[str, Any]) -> Iterator[str]:
    outcome = f"failed ({tried['error']})" if tried["error"] else "matched" if tried["matched"] else "did not match"
    yield f"rule {tried['rule']} {outcome}: {tried['condition'] or 'always'}"
    for lookup, value in tried["values"].items():
        yield f"    {lookup} = {value}"
