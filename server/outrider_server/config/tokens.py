"""Reading a tokens file. A secret may have been pasted anywhere in it, so no message quotes what was written."""

import os
import re
from dataclasses import replace
from typing import Any

from outrider_core.routing.checks import Finding, Path
from outrider_core.routing.conditions import suggestion
from outrider_server.api.auth import Grant, Role, Tokens, digest_of
from outrider_server.config._document import BareScalar, Document
from outrider_server.config._problems import MAX_PROBLEMS, ConfigError
from outrider_server.config._yaml import read

SHORTEST_SECRET = 16
_SOURCES = ("secret", "secret_env", "sha256")
_KEYS = ("name", *_SOURCES, "role", "spaces", "agents", "profiles", "opens_tasks", "labels")
_CAUSES_THAT_QUOTE_NOTHING = ("cannot read the file", "the file has", "a tab ", "this is not ", "a second document")
_NOT_YAML = "not valid YAML, or a key given twice; put a secret, or anything that starts with *, in quotes"


class _Mistake(Exception):
    """Its arguments are a path within one token and a cause."""


def load(path: str | os.PathLike[str]) -> Tokens:
    """Raises `ConfigError`."""
    document = _read(path)
    data = document.data()
    if not (isinstance(data, dict) and list(data) == ["tokens"] and isinstance(data["tokens"], list)):
        raise ConfigError([document.locate(Finding((), "the file must have one key, `tokens`, that holds a list"))])
    tokens: dict[bytes, Grant] = {}
    names: set[str] = set()
    findings: list[Finding] = []
    for index, entry in enumerate(data["tokens"]):
        try:
            grant, digest = _grant(entry), _digest(entry)
            if grant.name in names:
                raise _Mistake(("name",), "an earlier token has this name")
            if digest in tokens:
                raise _Mistake((), "an earlier token has the same secret")
            tokens[digest] = grant
            names.add(grant.name)
        except _Mistake as mistake:
            within: Path = mistake.args[0]
            findings.append(Finding(("tokens", index, *within), f"tokens[{index + 1}]: {mistake.args[1]}"))
    if findings:
        raise ConfigError(map(document.locate, findings[:MAX_PROBLEMS]))
    return tokens


def _read(path: str | os.PathLike[str]) -> Document:
    try:
        return read(path)
    except ConfigError as error:
        raise ConfigError(
            problem if problem.cause.startswith(_CAUSES_THAT_QUOTE_NOTHING) else replace(problem, cause=_NOT_YAML)
            for problem in error.problems
        ) from None


def _grant(entry: Any) -> Grant:
    if not isinstance(entry, dict):
        raise _Mistake((), "a token is a mapping, with a name, a secret, a role, spaces and agents")
    for key in entry:
        if key not in _KEYS:
            raise _Mistake((key,), "unknown key" + (suggestion(key, _KEYS) or f"; the keys are {', '.join(_KEYS)}"))
    name, role = _text(entry, "name"), Role.__members__.get(_text(entry, "role"))
    if role is None:
        raise _Mistake(("role",), f"the role must be one of {', '.join(Role.__members__)}")
    spaces = _patterns(entry, "spaces", () if role is Role.monitor else None)
    agents = _patterns(entry, "agents", {Role.monitor: (), Role.supervisor: ("*",)}.get(role))
    return Grant(
        name, role, spaces, agents, _patterns(entry, "profiles", ()), _switch(entry, "opens_tasks"), _labels(entry)
    )


def _labels(entry: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    cause = "labels must be names with their values, such as {customer: acme}"
    if not isinstance(given := entry.get("labels", {}), dict):
        raise _Mistake(("labels",), cause)
    return tuple(
        sorted((_word(name, ("labels",), cause), _word(value, ("labels",), cause)) for name, value in given.items())
    )


def _switch(entry: dict[str, Any], key: str) -> bool:
    value = getattr(entry.get(key, False), "value", entry.get(key, False))
    if not isinstance(value, bool):
        raise _Mistake((key,), f"{key} must be true or false")
    return value


def _digest(entry: dict[str, Any]) -> bytes:
    sources = [key for key in _SOURCES if key in entry]
    if len(sources) != 1:
        raise _Mistake((), "give exactly one of secret, secret_env and sha256")
    text = _text(entry, source := sources[0])
    if source == "sha256":
        if not re.fullmatch("[0-9a-fA-F]{64}", text):
            raise _Mistake((source,), "sha256 must be 64 hexadecimal digits")
        if bytes.fromhex(text) == digest_of(""):
            raise _Mistake((source,), "this is the SHA-256 of an empty secret")
        return bytes.fromhex(text)
    if source == "secret_env" and not (text := os.environ.get(text, "").strip()):
        raise _Mistake((source,), "the environment variable named here is not set")
    if len(text) < SHORTEST_SECRET or not re.fullmatch("[!-~]+", text):
        cause = f"a secret needs at least {SHORTEST_SECRET} characters, all printable ASCII and none a space"
        raise _Mistake((source,), f"{cause}; `openssl rand -hex 32` makes one")
    return digest_of(text)


def _text(entry: dict[str, Any], key: str) -> str:
    if key not in entry:
        raise _Mistake((), f"it needs the key {key!r}")
    return _word(entry[key], (key,), f"{key} must be text, and not empty")


def _patterns(entry: dict[str, Any], key: str, default: tuple[str, ...] | None) -> tuple[str, ...]:
    if key not in entry:
        if default is None:
            raise _Mistake((), f'it needs the key {key!r}; ["*"] allows any')
        return default
    items = entry[key] if isinstance(entry[key], list) else [entry[key]]
    return tuple(_word(item, (key, place), f"{key} must be a list of names") for place, item in enumerate(items))


def _word(value: Any, path: Path, cause: str) -> str:
    text = value.text if isinstance(value, BareScalar) and value.value is not None else value
    if not (isinstance(text, str) and text):
        raise _Mistake(path, cause)
    return text
