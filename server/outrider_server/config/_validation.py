"""Validating data as a dataclass, with pydantic's errors put in the file's terms."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import ValidationError

from outrider_core.routing.checks import Finding, Path
from outrider_core.routing.conditions import suggestion
from outrider_server.config._document import Document
from outrider_server.config._problems import MAX_PROBLEMS, ConfigError
from outrider_server.config._scalars import describe
from outrider_server.config._schema import TAGS, WORD_TAG, adapter, keys_of

T = TypeVar("T")


class Invalid(Exception):
    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(findings)
        self.findings = findings


def validate(cls: type[T], data: Any) -> T:
    try:
        return cast(T, adapter(cast(type, cls)).validate_python(data))
    except ValidationError as failure:
        raise Invalid([_explain(cls, data, error) for error in failure.errors()[:MAX_PROBLEMS]]) from None


def validate_document(cls: type[T], document: Document) -> T:
    try:
        return validate(cls, document.data())
    except Invalid as invalid:
        raise ConfigError(map(document.locate, invalid.findings)) from None


def _written_path(data: Any, location: Path) -> Iterator[str | int]:
    """Without pydantic's own markers, though a file may have a key that is spelt like one."""
    for step in location:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and step in range(len(data))):
            data = data[cast(Any, step)]
        elif step in (*TAGS, "[key]"):
            continue
        yield step


def _explain(cls: type, data: Any, error: Any) -> Finding:
    path = tuple(_written_path(data, error["loc"]))
    if error["type"] == "extra_forbidden":
        key, known = str(path[-1]), _keys_at(cls, path[:-1])
        hint = suggestion(key, known) or f"; the keys here are {', '.join(known)}"
        return Finding(path, f"unknown key {key[:100]!r}{hint}")
    if error["type"] == "missing":
        return Finding(path, f"{_dotted(path[:-1])} needs the key {path[-1]!r}")
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "literal_error":
        other = "a count" if path[-1] == "join" else "a list"
        or_other = f" or {other}" if WORD_TAG in error["loc"] else ""
        cause = f"expected {error['ctx']['expected']}{or_other}, not {describe(error['input'])}"
    else:
        cause = f"{error['msg'].replace('Input should', 'it must')}, not {describe(error['input'])}"
    return Finding(path, f"{_dotted(path)}: {cause}")


def _dotted(path: Path) -> str:
    """List items count from 1, as in the ids of rules."""
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "the top level"


def _keys_at(hint: Any, path: Path) -> list[str]:
    for step in path:
        if is_dataclass(hint):
            hint = get_type_hints(hint)[str(step)]
        else:
            hint = get_args(hint)[1 if get_origin(hint) is dict else 0]
        if get_origin(hint) in (Union, UnionType):
            hint = get_args(hint)[0]
    return keys_of(hint)
