"""`outrider board`: read, write and follow the space's board or a task's."""

import base64
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from outrider import DEFAULT_ADDRESS, Conflict
from outrider._sync.board import Board
from outrider.models import Entry
from outrider_server.cli._client import Address, Json, Space, connect
from outrider_server.cli._figures import local_time
from outrider_server.cli._output import fail, print_json, print_table, say

CELL_LENGTH = 80

command = typer.Typer(help="Read, write and follow the space's board, or a task's.", no_args_is_help=True)

TaskId = Annotated[
    str | None, typer.Option("--task", envvar="OUTRIDER_TASK", help="Use this task's board, and not the space's.")
]
Key = Annotated[str, typer.Argument(help="The key.")]
Prefix = Annotated[str, typer.Argument(help="Only keys that start with this.")]


@contextmanager
def open_board(address: str, space: str, task: str | None) -> Iterator[Board]:
    with connect(address, space) as client:
        yield client.board if task is None else client.task(task).board


@command.command()
def get(
    key: Key, task: TaskId = None, address: Address = DEFAULT_ADDRESS, space: Space = "default", as_json: Json = False
) -> None:
    """Print a key's value. Exits 1 if it is absent."""
    with open_board(address, space, task) as board:
        entry = board.get(key) or fail(f"there is no key {key!r}")
    if as_json:
        print_json(_plain(entry))
    else:
        say(_shown(entry))


@command.command()
def put(
    key: Key,
    value: Annotated[str, typer.Argument(help="JSON, or - to read it from standard input.")],
    text: Annotated[bool, typer.Option("--text", envvar="OUTRIDER_TEXT", help="Store it as a string.")] = False,
    as_bytes: Annotated[bool, typer.Option("--bytes", envvar="OUTRIDER_BYTES", help="Store it as bytes.")] = False,
    if_version: Annotated[
        int | None, typer.Option(envvar="OUTRIDER_IF_VERSION", min=0, help="The version last read; 0 for absent.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", envvar="OUTRIDER_OVERWRITE", help="Write whatever its version.")
    ] = False,
    ttl: Annotated[float | None, typer.Option(envvar="OUTRIDER_TTL", help="Delete it after this many seconds.")] = None,
    task: TaskId = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Write a key. With neither --if-version nor --overwrite, it only creates."""
    if text and as_bytes:
        fail("give --text or --bytes, not both")
    if overwrite and if_version is not None:
        fail("give --if-version or --overwrite, not both")
    given = sys.stdin.buffer.read() if value == "-" else value.encode(errors="surrogateescape")
    parsed = given if as_bytes else _parse(given, text)
    with open_board(address, space, task) as board:
        try:
            entry = board.put(key, parsed, if_version=if_version, overwrite=overwrite, ttl=ttl)
        except Conflict as conflict:
            fail(conflict, f"pass --if-version {conflict.current.version if conflict.current else 0} or --overwrite")
    if as_json:
        print_json(_plain(entry))
    else:
        say(f"Wrote {key} at version {entry.version}.")


@command.command("list")
def list_entries(
    prefix: Prefix = "",
    task: TaskId = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """List keys in order, with the start of each value."""
    with open_board(address, space, task) as board:
        entries = board.list(prefix)
    _print_entries(entries, as_json, f"No key starts with {prefix!r}." if prefix else "The board is empty.")


@command.command()
def history(
    key: Key, task: TaskId = None, address: Address = DEFAULT_ADDRESS, space: Space = "default", as_json: Json = False
) -> None:
    """List a key's recent versions, newest first."""
    with open_board(address, space, task) as board:
        entries = board.history(key)
    _print_entries(entries, as_json, f"Key {key!r} has no history.")


@command.command()
def watch(
    prefix: Prefix = "",
    after_revision: Annotated[
        int | None,
        typer.Option(envvar="OUTRIDER_AFTER_REVISION", min=0, help="Start after this revision, and not from now."),
    ] = None,
    wait: Annotated[
        float | None, typer.Option(envvar="OUTRIDER_WAIT", min=0, help="Stop after this many seconds with no change.")
    ] = None,
    task: TaskId = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
    as_json: Json = False,
) -> None:
    """Print a line for each change, until interrupted."""
    with open_board(address, space, task) as board:
        for entry in board.watch(prefix, after_revision=after_revision, wait=wait):
            if as_json:
                print_json(_plain(entry))
                sys.stdout.flush()
            else:
                say("  ".join(_cells(entry)))


def _parse(given: bytes, as_text: bool) -> Any:
    try:
        return given.decode() if as_text else json.loads(given.decode())
    except UnicodeDecodeError:
        fail("the value is not UTF-8; pass --bytes to store it as it is")
    except (ValueError, RecursionError) as error:
        fail(f"the value is not JSON ({error}); pass --text to store it as a string")


def _plain(entry: Entry) -> dict[str, Any]:
    fields = {name: getattr(entry, name) for name in Entry.__dataclass_fields__}
    if isinstance(entry.value, bytes):
        fields["base64"] = base64.b64encode(fields.pop("value")).decode()
    return fields


def _shown(entry: Entry) -> str:
    if entry.deleted:
        return "(deleted)"
    return repr(entry.value) if isinstance(entry.value, bytes) else json.dumps(entry.value, ensure_ascii=False)


def _cells(entry: Entry) -> tuple[str, ...]:
    value = _shown(entry)
    value = value if len(value) <= CELL_LENGTH else value[: CELL_LENGTH - 1] + "…"
    return entry.key, str(entry.version), entry.writer or "-", local_time(entry.written_at), value


def _print_entries(entries: Sequence[Entry], as_json: bool, if_none: str) -> None:
    if as_json:
        print_json([_plain(entry) for entry in entries])
    elif entries:
        print_table(("key", "version", "writer", "written", "value"), map(_cells, entries))
    else:
        say(if_none)
