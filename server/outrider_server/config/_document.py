"""A parsed YAML file that remembers where everything was written."""

import re
from dataclasses import dataclass, field
from typing import Any

from outrider_core.routing.checks import Finding
from outrider_server.config._problems import Problem


@dataclass(frozen=True)
class BareScalar:
    """A bare scalar that YAML reads as a number, a boolean or null. Where a name is wanted, `007` is its text."""

    text: str
    value: bool | int | float | None


@dataclass
class Node:
    """An alias shares its anchor's node. `size` and `depth` are what the node would come to, written out."""

    value: "str | BareScalar | list[Node] | dict[str, Node]"
    start: Any
    end: Any
    size: int
    depth: int = 0
    keys: "dict[str, Node]" = field(default_factory=dict)

    def expand(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.expand() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.expand() for node in self.value]
        return self.value


@dataclass(frozen=True)
class Document:
    file: str
    root: Node | None

    def data(self) -> Any:
        """The content, without the top-level `x-*` keys that only hold anchors."""
        if self.root is None or (isinstance(self.root.value, BareScalar) and self.root.value.value is None):
            return {}
        if not isinstance(self.root.value, dict):
            return self.root.expand()
        return {key: node.expand() for key, node in self.root.value.items() if not key.startswith("x-")}

    def locate(self, finding: Finding) -> Problem:
        """Point at the finding's key, or else at as much of its path as was written."""
        node = self.root
        if node is None:
            return Problem(self.file, 1, 1, finding.cause)
        mark = node.start
        for step in finding.path:
            if isinstance(node.value, dict) and isinstance(step, str) and step in node.value:
                mark, node = node.keys[step].start, node.value[step]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                mark = node.start
            else:
                break
        line, column = (mark.line, mark.column) if finding.offset is None else _within(node, finding.offset)
        return Problem(self.file, line + 1, column + 1, finding.cause)


def _within(scalar: Node, offset: int) -> tuple[int, int]:
    """Where a character of a scalar's value was written, through any quotes, escapes and folded lines."""
    start = scalar.start
    if not isinstance(scalar.value, str):
        return start.line, start.column
    written: str = start.buffer[start.pointer : scalar.end.pointer]
    opening = re.match(r"""([&!]\S*\s+)*([|>].*|['"])?""", written)
    position = opening.end() - 1 if opening else -1
    for character in "".join(scalar.value[: offset + 1].split()):
        position = written.find(character, position + 1)
        if position < 0:
            return start.line, start.column
    *earlier_lines, last = re.split(r"\r\n|\r|\n", written[: max(position, 0)])
    return start.line + len(earlier_lines), len(last) + (0 if earlier_lines else start.column)
