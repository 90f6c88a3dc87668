"""`outrider run`: a command under a budget and the loop detectors, with no change to its code."""

import logging
import os
import shlex
import shutil
from typing import TYPE_CHECKING, Annotated

import typer

from outrider import DEFAULT_ADDRESS, AccessDenied, Client, OutriderError, Task
from outrider.models import TaskStatus
from outrider_core.units import money
from outrider_server.cli._client import TIMEOUT_SECONDS, Address, Space
from outrider_server.cli._figures import marked_money, micros_of
from outrider_server.cli._labels import parse_labels
from outrider_server.cli._output import complain, fail
from outrider_server.cli.serve import StreamUsage
from outrider_server.errors import StartupError

if TYPE_CHECKING:
    from outrider_server.run.guard import Outcome

STOPPED = 75
NOT_EXECUTABLE, NOT_FOUND = 126, 127  # as in a shell
_FOR_MORE = {"max_cost": " --add-cost MONEY", "max_tokens": " --add-tokens N"}
# Without this, the command's own flags would be read as Outrider's.
SETTINGS = {"allow_interspersed_args": False}


def command(
    words: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command and its arguments, after `--`.")],
    max_cost: Annotated[
        str | None,
        typer.Option(envvar="OUTRIDER_MAX_COST", metavar="MONEY", help="The most to spend, in whole units: 5 or 0.25."),
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(envvar="OUTRIDER_MAX_TOKENS", min=0, help="The most tokens to spend.")
    ] = None,
    task_id: Annotated[
        str,
        typer.Option(
            "--task", envvar="OUTRIDER_TASK", help="Spend from this task, which is left open for another run."
        ),
    ] = "",
    # OUTRIDER_LABEL chooses the tasks that `cancel` and `resolve` act on, so nobody should have to export it for this.
    label: Annotated[list[str] | None, typer.Option(help="Give the task NAME=VALUE; repeatable.")] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", envvar="OUTRIDER_SHADOW", help="Stop nothing, and report what would be stopped.")
    ] = False,
    stream_usage: StreamUsage = True,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
) -> None:
    """Run a command, and stop its model calls at a budget or in a loop. Exits with its status, or 75 if stopped."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    import uvloop

    from outrider_server.frontends.http.proxy import upstreams
    from outrider_server.run import child, guard

    limits = {"tokens": max_tokens, "cost_micros": None if max_cost is None else micros_of("--max-cost", max_cost)}
    opening = {"profile": "proxy", "limits": limits, "labels": parse_labels(label), "shadow": shadow, "revive": True}
    if not (shutil.which(words[0]) or os.path.exists(words[0])):
        _say(f"there is no command {words[0]!r}")
        raise typer.Exit(NOT_FOUND)
    logging.basicConfig(format="outrider: %(message)s")
    try:
        found = upstreams.from_environment(os.environ)
        _start_sidecar(address)
        child.hold_signals()
        with Client(address, space, timeout=TIMEOUT_SECONDS) as client:
            task, before = _open(client, task_id, opening)
            run = guard.Run(words, address, space, task.id, found, shadow, stream_usage)
            try:
                outcome = uvloop.run(guard.guarded(run))
            except OSError as error:
                _say(f"cannot run {words[0]!r}: {error.strerror}")
                outcome = guard.Outcome(NOT_EXECUTABLE)
            raise typer.Exit(_conclude(client, task, before, outcome, _flags(address, space), is_own=not task_id))
    except (StartupError, OutriderError) as error:
        fail(f"outrider: {error}")


def _say(text: str) -> None:
    """On stderr, since stdout is the command's."""
    complain(f"outrider: {text}")


def _start_sidecar(address: str) -> None:
    from outrider_server.run.sidecar import ensure_running

    if started := ensure_running(address):
        _say(f"started a sidecar at {address}, with its store in {started.store} and its console at {started.console}")
        _say(f"it goes on running for later commands; stop it with `kill {started.pid}`")


def _open(client: Client, name: str, opening: dict[str, object]) -> tuple[Task, TaskStatus]:
    is_new = False
    try:
        if "/" not in name:
            opened = client._transport.call("open_task", {"name": name, **opening})
            name, is_new = opened.id, opened.created
    except AccessDenied:  # an agent's token may still use a task that is open
        if not name:
            raise
    status = (task := client.task(name)).status()
    if status.state in ("done", "cancelled"):
        fail(f"outrider: task {name!r} is {status.state}; give another --task")
    if not is_new:
        _say(f"task {name!r} is open already, and keeps its limits: it has spent {_spending(status)}")
    if status.shadow and not opening["shadow"]:
        _say(f"WARNING: task {name!r} is in shadow mode, so NOTHING WILL BE STOPPED")
    return task, status


def _conclude(client: Client, task: Task, before: TaskStatus, outcome: "Outcome", flags: str, is_own: bool) -> int:
    """Prints the summary, and gives the exit status."""
    name, is_stopped = shlex.quote(task.id) + flags, outcome.is_stopped
    if not (outcome.calls or outcome.stops):
        _say("WARNING: the command made no model call through Outrider, so NOTHING WAS GUARDED.")
        _say("If it did call a model, it takes its address from somewhere other than OPENAI_BASE_URL and")
        _say("ANTHROPIC_BASE_URL, such as a config file, another provider or a subscription's login.")
    try:
        status = task.status()
        suspended = [status] if status.state == "suspended" else [*client.tasks(state="suspended", under=task.id)]
        if is_own and status.state == "running" and not suspended:
            task.finish()
    except OutriderError as error:
        _say(f"{_count(outcome.calls, 'call')} went through, but the task's totals cannot be read: {error}")
        return STOPPED if is_stopped else outcome.status
    _say(f"{_count(outcome.calls, 'call')}, {_spending(status)}; see `outrider trace {name}`")
    earlier = {(stop.reason, stop.shadow): stop.count for stop in before.stops}
    stops = [stop for stop in status.stops if stop.count > earlier.get((stop.reason, stop.shadow), 0)]
    for stop in stops:
        _say(f"{'would have stopped' if stop.shadow else 'stopped'} ({stop.reason}): {stop.message}")
    if is_stopped and all(stop.reason != outcome.reason for stop in stops) and not (stops and status.note):
        _say(f"stopped ({outcome.reason}): {outcome.message}")
    if outcome.was_ended:
        _say("the command went on retrying, so it was ended")
    for stopped in suspended[:1]:
        more = next((flag for name, flag in _FOR_MORE.items() if name in stopped.note), "")
        again = f"the command again with `--task {shlex.quote(task.id)}`"
        _say(f"to go on, run `outrider resolve {shlex.quote(stopped.id)}{more}{flags}`, and then {again}")
    return STOPPED if is_stopped or (status.state == "suspended" and outcome.calls) else outcome.status


def _spending(status: TaskStatus) -> str:
    spent, limits = status.spent, status.limits
    cost = marked_money(spent.cost_micros or 0, status.estimated_tokens, status.unpriced_tokens, status.currency)
    most_cost = "" if limits.cost_micros is None else f" of {money(limits.cost_micros, status.currency)}"
    most_tokens = "" if limits.tokens is None else f" of {limits.tokens:,}"
    return f"{spent.tokens or 0:,}{most_tokens} tokens, cost {cost}{most_cost}"


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _flags(address: str, space: str) -> str:
    """What another command needs to find this task."""
    usual = {
        "address": os.environ.get("OUTRIDER_ADDRESS", DEFAULT_ADDRESS),
        "space": os.environ.get("OUTRIDER_SPACE", "default"),
    }
    given = {"address": address, "space": space}
    return "".join(f" --{name} {shlex.quote(value)}" for name, value in given.items() if value != usual[name])
