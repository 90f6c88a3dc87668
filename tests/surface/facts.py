"""What users may rely on, as one fact a line. `make baseline` adds the new ones to the files in baseline/."""

import re
import typing
from enum import Enum
from pathlib import Path

import griffe
import typer.main

from outrider_server.cli import build_app
from outrider_server.config import json_schema
from outrider_server.telemetry import metrics

BASELINE = Path(__file__).parent / "baseline"
CLIENT = Path(__file__).parents[2] / "clients/python"
_POSITIONAL = (griffe.ParameterKind.positional_only, griffe.ParameterKind.positional_or_keyword)


def python(source=CLIENT):
    """Read from the source, so the adapters need no framework."""
    yield from _module(griffe.load("outrider", search_paths=[source], resolve_aliases=True))


def _module(module):
    for name, member in module.members.items():
        if not member.is_alias and member.is_module:
            # The protos have a baseline of their own, and the errors are the package's.
            if not name.startswith("_") and name not in ("v1", "errors"):
                yield from _module(member)
        elif member.is_public:
            yield from _member(f"{module.path}.{name}", member)


def _member(path, member):
    yield path
    if member.is_class:
        yield from (f"{path} is a {base}" for base in map(str, member.bases) if not base.startswith("_"))
        is_made_by_users = not re.match(r"outrider\._a?sync\.(?!client)", member.canonical_path)
        for name, inner in member.all_members.items():
            is_protocol = name.endswith("__") and inner.is_function and (name != "__init__" or is_made_by_users)
            if is_protocol or not name.startswith("_"):
                yield from _member(f"{path}.{name}", inner)
    elif member.is_function:
        parameters = [parameter for parameter in member.parameters if parameter.name not in ("self", "cls")]
        required = [parameter.name for parameter in parameters if parameter.default is None]
        yield f"{path} requires ({', '.join(required)})" + (", awaited" if "async" in member.labels else "")
        for place, parameter in enumerate(parameters, 1):
            if "variadic" in parameter.kind.value:
                yield from (f"{path}({name}=...)" for name in _variadic(member, parameter))
            elif not parameter.name.startswith("_"):
                default = "" if parameter.default is None else f"={parameter.default}"
                yield f"{path}({parameter.name}{default})" + (f" at {place}" if parameter.kind in _POSITIONAL else "")


def _variadic(function, parameter):
    if str(parameter.annotation).startswith("Unpack["):
        return function.modules_collection[parameter.annotation.slice.canonical_path].members
    return ["*" if parameter.kind is griffe.ParameterKind.var_positional else "**"]


def cli(command=None, path="outrider"):
    command = command or typer.main.get_command(build_app())
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from cli(inner, f"{path} {name}")
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    hints = typing.get_type_hints(command.callback) if command.params else {}
    for parameter in command.params:
        name = f"argument {arguments.index(parameter) + 1}" if parameter in arguments else parameter.opts[0]
        kind = next(iter(typing.get_args(hints[parameter.name])), hints[parameter.name])
        choices = list(kind) if issubclass(typing.get_origin(kind) or kind, Enum) else []
        default = "required" if parameter.required else f"default {parameter.default}"
        yield f"{path} {name}: {'str' if choices else kind.__name__}, {default}" + (
            f", ${parameter.envvar}" if parameter.envvar else ""
        )
        yield from (f"{path} {name} {choice}" for choice in choices)
    yield f"{path} requires {sum(parameter.required for parameter in command.params)}"


def config(node=None, path="", definitions=None):
    node = json_schema() if node is None else node
    definitions = definitions or node["$defs"]
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    yield from (f"{path}: {choice}" for choice in node.get("enum", ()))
    for key, inner in node.get("properties", {}).items():
        yield f"{path}.{key}".lstrip(".")
        yield from config(inner, f"{path}.{key}".lstrip("."), definitions)
    for inner in node.get("anyOf", ()):
        yield from config(inner, path, definitions)
    for inner in (node.get("items"), node.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from config(inner, f"{path}.*", definitions)


def series():
    for kind, described in (("counter", metrics.COUNTERS), ("gauge", metrics.GAUGES)):
        for name, (_, *labels) in described.items():
            yield from (f"{kind} outrider_{name}", *(f"{kind} outrider_{name} by {label}" for label in labels))


SURFACES = {"python": python, "cli": cli, "config": config, "metrics": series}


def frozen(name):
    return set((BASELINE / f"{name}.txt").read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    for surface, read in SURFACES.items():
        (file := BASELINE / f"{surface}.txt").touch()
        file.write_text("".join(f"{fact}\n" for fact in sorted({*frozen(surface), *read()})), encoding="utf-8")
