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
from outrider_server.cli._output import fail

# A person is waiting, so a sidecar that is down is reported sooner than to a program.
TIMEOUT_SECONDS = 5.0
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class TaskState(StrEnum):
    running = "running"
    suspended = "suspended"
    done = "done"
    cancelled = "cancelled"


Address = Annotated[
    str, typer.Option("--address", envvar="OUTRIDER_ADDRESS", help="The sidecar: HOST:PORT or unix:PATH.")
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
def connect(address: str, space: str, timeout: float = TIMEOUT_SECONDS) -> Iterator[Client]:
    """Any refusal or failure ends the command with its message and status 1."""
    try:
        with Client(address, space, timeout=timeout) as client:
            yield client
    except OutriderError as error:
        fail(error)


def find_tasks(
    client: Client, state: TaskState | None, labels: list[str] | None, since: str | None, until: str | None
) -> Iterator[TaskStatus]:
    return client.tasks(
        state=state.value if state else None,
        labels=parse_labels(labels),
        since=_moment("--since", since),
        until=_moment("--until", until),
    )


def _moment(flag: str, text: str | None) -> float:
    if text is None:
        return 0
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", text):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        fail(f"{flag} takes a time ago, such as 90m or 2d, or an ISO 8601 time, not {text!r}")
