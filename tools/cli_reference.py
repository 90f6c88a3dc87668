"""Writes docs/cli.md from the `outrider` command. With --check it changes nothing, and fails if the page is stale."""

import inspect
import sys
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import get_args, get_type_hints

import typer.main

from outrider_server.cli import GROUPS, build_app

PAGE = Path(__file__).resolve().parent.parent / "docs/cli.md"
# A flag that this many commands have, word for word, is described once.
COMMON_FROM = 4
HEADING = "| Argument | Default | Meaning |\n|---|---|---|"
PLACEHOLDERS = {Path: "FILE", int: "N", float: "N"}

INTRODUCTION = """# Command line

Generated from the `outrider` command by `make proto`. Unless its row says otherwise, a flag can also be set by a \
variable: `OUTRIDER_` and its name in capitals, as `OUTRIDER_DRY_RUN` is for `--dry-run`. A command that calls a \
sidecar reads the [client's token and TLS variables](access.md#clients), and exits with 1 if it is refused or gets no \
answer."""


def leaves(command, name):
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in sorted(getattr(command, "commands", {}).items()):
        yield from leaves(child, f"{name} {word}")


def placeholder(parameter, hint):
    kinds = get_args(hint) or [hint]
    for kind in kinds:
        if isinstance(kind, type) and issubclass(kind, Enum):
            return r"\|".join(member.value for member in kind)
    return parameter.metavar or PLACEHOLDERS.get(kinds[0], "VALUE")


def default_of(parameter):
    if parameter.required:
        return "required"
    value = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    return f"`{getattr(value, 'value', value)}`" if value else ""


def row(parameter, hint):
    meaning = (parameter.help or "").replace("|", r"\|")
    if parameter.param_type_name == "argument":
        name = (parameter.metavar or parameter.name.upper()).strip("[].") + "..." * (parameter.nargs < 0)
    else:
        name = " / ".join([*parameter.opts, *parameter.secondary_opts])
        if parameter.envvar != "OUTRIDER_" + parameter.opts[0].lstrip("-").upper().replace("-", "_"):
            meaning += f" Its variable is `{parameter.envvar}`." if parameter.envvar else " It has no variable."
        if not parameter.is_flag:
            name += f" {placeholder(parameter, hint)}"
    return f"| `{name}` | {default_of(parameter)} | {meaning} |"


def rows_of(command):
    hints = get_type_hints(inspect.unwrap(command.callback))
    return {row(each, hints[each.name]): each.opts[0] for each in command.params if not each.hidden}


def members(group, commands):
    return [name for word in GROUPS[group] for name in commands if name.split()[1] == word]


def index_row(group, commands):
    links = (f"[{name.removeprefix('outrider ')}](#{name.replace(' ', '-')})" for name in members(group, commands))
    return f"| {group} | {', '.join(links)} |"


def blocks():
    commands = dict(leaves(typer.main.get_command(build_app()), "outrider"))
    rows = {name: rows_of(command) for name, command in commands.items()}
    counts = Counter(each for own in rows.values() for each in own.items() if each[1].startswith("--"))
    # Where a flag has several frequent meanings, only the commonest can go without saying.
    common = sorted({flag: line for (line, flag), n in reversed(counts.most_common()) if n >= COMMON_FROM}.values())
    yield INTRODUCTION
    yield "\n".join(["| To | Use |\n|---|---|", *(index_row(group, commands) for group in GROUPS)])
    yield "## Common flags"
    yield "\n".join([HEADING, *common])
    for group in GROUPS:
        yield f"## {group}"
        for name in members(group, commands):
            yield f"### {name}"
            shared = ", ".join(f"`{flag}`" for line, flag in rows[name].items() if line in common)
            yield " ".join(commands[name].help.split()) + (shared and f" Common flags: {shared}.")
            if own := [line for line in rows[name] if line not in common]:
                yield "\n".join([HEADING, *own])


def main():
    page = "\n\n".join(blocks()) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(page, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page:
        sys.exit("Out of date; run `make proto`: docs/cli.md")


if __name__ == "__main__":
    main()
