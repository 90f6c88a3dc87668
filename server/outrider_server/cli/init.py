"""`outrider init`: a config to start from, and the JSON Schema that gives an editor completion for it."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from outrider_server.cli._output import fail, say
from outrider_server.cli._starter import STARTER_CONFIG
from outrider_server.config import json_schema

SCHEMA_FILE = "outrider.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema=./{SCHEMA_FILE}"


def command(
    file: Annotated[Path, typer.Argument(help="The config to write. It must not exist.")] = Path("outrider.yaml"),
    schema_only: Annotated[
        bool, typer.Option("--schema-only", envvar="OUTRIDER_SCHEMA_ONLY", help="Write just the schema, beside FILE.")
    ] = False,
) -> None:
    """Write a commented config, and its JSON Schema beside it."""
    schema_path, schema = file.parent / SCHEMA_FILE, json_schema()
    if file == schema_path:
        fail(f"{SCHEMA_FILE} is the schema's name; give the config another")
    if not schema_only and os.path.lexists(file):
        fail(f"{file} already exists; name another file, or pass --schema-only")
    if os.path.lexists(schema_path) and _title(schema_path) != schema["title"]:
        fail(f"{schema_path} already exists, and is not Outrider's schema")
    try:
        schema_path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
        if not schema_only:
            with file.open("x", encoding="utf-8") as config:
                config.write(f"{SCHEMA_LINE}\n{STARTER_CONFIG}")
    except OSError as error:
        fail(f"cannot write {error.filename or file}: {error.strerror}")
    if schema_only:
        say(f"Wrote {schema_path}. A config beside it names it with the line: {SCHEMA_LINE}")
    else:
        say(f"Wrote {file} and {schema_path}. Next: outrider serve --config {shlex.quote(str(file))}")


def _title(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())["title"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
