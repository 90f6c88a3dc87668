"""From a file to a `Document`, in one pass over the parser's events that sizes aliases without expanding them."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver

from outrider_server.config._document import BareScalar, Document, Node
from outrider_server.config._problems import ConfigError, Problem

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 32
# Python reads a hexadecimal number of any length, and then refuses to print it.
_LONGEST_NUMBER = 1_000

_TAG = "tag:yaml.org,2002:"
_EXPRESSION = re.compile(r"\b(condition|for_each)\s*:")
# What pasting from a web page, or typing with a Chinese keyboard, leaves in an indent or after a key.
_FALSE_SPACE = re.compile(r"^ *(?:- )?(?:[\w-]+:)?[\xa0\u3000]|^ *(?:- )?[\w-]+\uff1a", re.MULTILINE)


def read(path: str | os.PathLike[str]) -> Document:
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
            size = max(len(data), os.fstat(stream.fileno()).st_size)
    except OSError as error:
        raise ConfigError([Problem(file, 1, 1, f"cannot read the file: {error.strerror}")]) from None
    if size > MAX_BYTES:
        raise ConfigError([Problem(file, 1, 1, f"the file has {size:,} bytes, and the limit is {MAX_BYTES:,}")])
    yaml = YAML(typ="safe", pure=True)
    try:
        return Document(file, _Builder(yaml.parse(data)).document())
    except ReaderError as error:
        problem = Problem(file, *_explain_bytes(error, data, yaml.reader.encoding))
    except MarkedYAMLError as error:
        mark, cause = _explain_syntax(error)
        problem = Problem(file, mark.line + 1, mark.column + 1, cause)
    except _Refusal as refusal:
        mark, cause = refusal.args
        problem = Problem(file, mark.line + 1, mark.column + 1, cause)
    except (AssertionError, ValueError, OverflowError) as error:
        # The parser lets these out for an unknown %YAML version and for an escape beyond Unicode.
        problem = Problem(file, 1, 1, f"not valid YAML: {error}")
    raise ConfigError([problem])


def _explain_bytes(error: ReaderError, data: bytes, encoding: str) -> tuple[int, int, str]:
    if error.encoding == "unicode":
        before = data.decode(encoding)[: error.position]
        cause = f"the control character U+{error.character:04X} is not allowed"
    else:
        before = data[: error.position].decode(encoding)
        cause = f"this is not {encoding.upper()} text"
    lines = before.removeprefix("\ufeff").split("\n")
    return len(lines), len(lines[-1]) + 1, f"{cause}; save the file as UTF-8"


def _explain_syntax(error: MarkedYAMLError) -> tuple[Any, str]:
    mark, opened = error.problem_mark or error.context_mark, error.context_mark
    cause = f"not valid YAML: {error.problem}"
    if opened and opened.line != mark.line:
        cause += f" ({error.context}, from line {opened.line + 1})"
    line_so_far = mark.buffer[mark.pointer - mark.column : mark.pointer + 1]
    if line_so_far.endswith("\t") or "\t" in line_so_far.removesuffix(line_so_far.lstrip()):
        return mark, "a tab is not allowed here; use spaces"
    if _EXPRESSION.search(line_so_far):
        cause += "; put the whole expression in double quotes"
    elif false_space := _FALSE_SPACE.search(mark.buffer, 0, mark.pointer + 1):
        line = mark.buffer.count("\n", 0, false_space.end()) + 1
        cause += f"; line {line} has U+{ord(false_space[0][-1]):04X} where YAML needs an ASCII space or colon"
    return mark, cause


class _Refusal(Exception):
    """Its arguments are a mark and a cause."""


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self._events = stream
        self._anchors: dict[str, Node] = {}
        self._size = 0
        # Fixed at 1.2, whatever the file declares: in 1.1, a stage called NO is false.
        self._resolver = VersionedResolver(version=(1, 2))
        self._constructor = YAML(typ="safe", pure=True).constructor

    def document(self) -> Node | None:
        root = None
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                node = self._node(next(self._events), depth=0)
                if node.value == BareScalar("", None):
                    continue
                if root is not None:
                    raise _Refusal(event.start_mark, "a second document starts here; the file may hold only one")
                root = node
        return root

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Refusal(event.start_mark, f"*{event.anchor} needs an anchor &{event.anchor} that ends above it")
            node = self._anchors[event.anchor]
            self._grow(event, node.size, depth + node.depth)
            return node
        if event.tag not in (None, f"{_TAG}str", f"{_TAG}map", f"{_TAG}seq"):
            raise _Refusal(event.start_mark, f"YAML reads {event.tag} as a tag, which is not allowed; for `!`, use not")
        if isinstance(event, events.ScalarEvent):
            node = Node(self._scalar(event), event.start_mark, event.end_mark, size=1 + len(event.value))
            self._grow(event, node.size, depth)
        else:
            node = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            cause = f"with aliases expanded, the file has {self._size:,} bytes by here, and the limit is {MAX_BYTES:,}"
            raise _Refusal(event.start_mark, cause)
        if depth > MAX_DEPTH:
            raise _Refusal(event.start_mark, f"this is nested {depth} deep, and the limit is {MAX_DEPTH}")

    def _scalar(self, event: Any) -> str | BareScalar:
        text: str = event.value
        try:
            if event.style or event.tag:
                # JSON writers escape an emoji as two halves.
                return text.encode("utf-16", "surrogatepass").decode("utf-16")
            tag = self._resolver.resolve(ScalarNode, text, (True, False))
            if len(text) > _LONGEST_NUMBER or str(tag).removeprefix(_TAG) not in ("null", "bool", "int", "float"):
                return text
            return BareScalar(text, self._constructor.construct_document(ScalarNode(tag, text)))
        except UnicodeError:
            raise _Refusal(event.start_mark, "this escape is half of a character") from None
        except (ValueError, IndexError):
            # It only looks like a number, as `0x_` does.
            return text

    def _collection(self, opening: Any, depth: int) -> Node:
        size_before = self._size
        self._grow(opening, 2, depth)
        children = []
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            children.append(self._node(event, depth))
        height = 1 + max((child.depth for child in children), default=0)
        node = Node(children, opening.start_mark, event.end_mark, self._size - size_before, height)
        if isinstance(opening, events.MappingStartEvent):
            node.keys, node.value = _entries(children)
        return node


def _entries(children: list[Node]) -> tuple[dict[str, Node], dict[str, Node]]:
    """A mapping's keys and values by name, with merge keys applied."""
    written: dict[str, Node] = {}
    keys: dict[str, Node] = {}
    values: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        name = key.value.text if isinstance(key.value, BareScalar) else key.value
        if not isinstance(name, str):
            raise _Refusal(key.start, "a key must be a name, not a list or a mapping")
        if name in written:
            raise _Refusal(key.start, f"duplicate key {name!r}; it is also on line {written[name].start.line + 1}")
        written[name] = key
        if name != "<<":
            keys[name], values[name] = key, value
            continue
        for merged in value.value if isinstance(value.value, list) else [value]:
            if not isinstance(merged.value, dict):
                raise _Refusal(key.start, "<< merges a mapping, or a list of mappings")
            for inherited, node in merged.value.items():
                keys.setdefault(inherited, merged.keys[inherited])
                values.setdefault(inherited, node)
    return keys, values
