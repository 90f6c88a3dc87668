"""Names in a config that stand for many. Only `*` is special: it matches any run of characters."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

Value = TypeVar("Value")


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns)


def closest(table: Mapping[str, Value], name: str) -> Value | None:
    """The entry for the name itself, or else for the longest pattern that matches it."""
    if name in table:
        return table[name]
    fitting = [pattern for pattern in table if "*" in pattern and matches(name, [pattern])]
    return table[max(fitting, key=len)] if fitting else None
