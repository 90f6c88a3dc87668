"""Printing. Whatever came from a user is shown as text: never as markup, never as terminal control codes."""

import json
from collections.abc import Iterable, Sequence
from typing import NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from outrider_server.text import printable

__all__ = ["complain", "fail", "print_json", "print_table", "printable", "say"]


def say(text: object = "") -> None:
    print(printable(text), flush=True)


def complain(text: object) -> None:
    typer.echo(printable(text), err=True)


def fail(*lines: object) -> NoReturn:
    for line in lines:
        complain(line)
    raise typer.Exit(1)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if title:
        say(title)
    if (console := Console()).is_terminal:
        console.print(table)
    else:  # a pipe has no width to fit, and wrapped cells defeat grep
        for line in Console(width=10_000).render_lines(table, pad=False):
            print("".join(segment.text for segment in line).rstrip())
