"""What the commands that call a running sidecar share."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from outrider import Client, OutriderError
from outrider.models import TaskStatus
from outrider_server.cli._labels import parse_labels
from outrider_server.cli._output import complain, fail

# A person is waiting, so a sidecar that is down is reported sooner than to a program.
TIMEOUT_SECONDS = 5.0
# For work on many tasks, or on the whole store.
LONG_SECONDS = 600.0
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class TaskState(StrEnum):
    running = "running"
    suspended = "suspended"
    done = "done"
    cancelled = "cancelled"


Address = Annotated[
    str, typer.Option("--address", envvar="OUTRIDER_ADDRESS", help="The sidecar: HOST:PORT, unix:PATH or local:PATH.")
]
Space = Annotated[str, typer.Option("--space", envvar="OUTRIDER_SPACE", help="The space to work in.")]
Json = Annotated[bool, typer.Option("--json", envvar="OUTRIDER_JSON", help="Print JSON.")]
StateFilter = Annotated[
    TaskState | None, typer.Option("--state", envvar="OUTRIDER_STATE", help="Only tasks in this state.")
]
Label = Annotated[
    list[str] | None, typer.Option("--label", envvar="OUTRIDER_LABEL", help="Only tasks with NAME=VALUE; repeatable.")
]
Since = Annotated[
    str | None,
    typer.Option("--since", envvar="OUTRIDER_SINCE", help="Only tasks opened since: 12h, or an ISO 8601 time."),
]
Until = Annotated[str | None, typer.Option("--until", envvar="OUTRIDER_UNTIL", help="Only tasks opened before.")]


@contextmanager
def connect(address: str, space: str = "default", timeout: float = TIMEOUT_SECONDS) -> Iterator[Client]:
    """Any refusal or failure ends the command with its message and status 1."""
    try:
        with Client(address, space, timeout=timeout) as client:
            if space != "default":
                _warn_if_unknown(client, space)
            yield client
    except OutriderError as error:
        fail(error)


def _warn_if_unknown(client: Client, space: str) -> None:
    """A mistyped name must not look like an empty space, or like a command that worked."""
    if not client._transport.call("list_locks", {"page_size": 1}).revision:
        complain(
            f"warning: there is no space {space!r}, until something is written to it; `outrider spaces` lists them"
        )


def find_tasks(
    client: Client, state: TaskState | None, labels: list[str] | None, since: str | None, until: str | None
) -> Iterator[TaskStatus]:
    return client.tasks(
        state=state.value if state else None,
        labels=parse_labels(labels),
        since=moment("--since", since),
        until=moment("--until", until),
    )


def moment(flag: str, text: str | None) -> float:
    if text is None:
        return 0
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        fail(f"{flag} takes a time ago, such as 90m or 2d, or an ISO 8601 time, not {text!r}")


@contextmanager
def connect_for_long_work(address: str, space: str) -> Iterator[Client]:
    """A sidecar that is down is still reported quickly."""
    with connect(address, space) as client:
        client.board.get("outrider/probe")
        with Client(address, space, timeout=LONG_SECONDS) as patient:
            yield patient
