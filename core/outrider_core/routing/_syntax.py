"""Parsing a condition, and saying where and why one is refused."""

import ast
import difflib
import re
import warnings
from collections.abc import Iterable
from itertools import accumulate

MAX_CHARACTERS = 4_000
MAX_DEPTH = 32

_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_HABITS = (
    (r"&&", "write `and`, not `&&`"),
    (r"\|\|", "write `or`, not `||`"),
    (r"[=!]==", "compare with `==` or `!=`"),
    (r"=>|=<|<>", "write `>=`, `<=` or `!=`"),
    (r"(?<![=!<>:])=(?!=)", "compare with `==`, not `=`"),
    (r"!(?!=)", "write `not`, not `!`"),
    (r"\b(AND|OR|NOT|IN)\b", "write `and`, `or`, `not` and `in` in lower case"),
    (r"[‘’“”]", "use straight quotes, not typographic ones"),
    (r"\?", "write `a if test else b`, or `.get('key')` for a key that may be missing"),
    (r"\$?\{\{|\$\{", "write the expression bare, with no template braces"),
)


class ConditionError(ValueError):
    """A condition outside the language. `offset` counts characters from the start of its text."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause, offset)
        self.cause = cause
        self.offset = offset

    def __str__(self) -> str:
        return self.cause


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about a misspelt word, or nothing when no known word is close."""
    folded = {name.casefold(): name for name in sorted(known)}
    close = difflib.get_close_matches(word[:100].casefold(), folded, n=1)
    return f"; did you mean {folded[close[0]]!r}?" if close else ""


class Source:
    """A condition's text and tree."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ConditionError(f"it has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
        self._text = text
        self._code = text.strip()
        self._shift = len(text) - len(text.lstrip())
        if not self._code:
            raise ConditionError("it is empty")
        if "\n" in self._code:
            # Brackets let it run over several lines, as a YAML block does.
            self._code = f"({self._code}\n)"
            self._shift -= 1
        self._lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", self._code)
        self._line_starts = [0, *accumulate(map(len, self._lines))]
        self.tree = self._parse()

    def _parse(self) -> ast.expr:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self._code, mode="eval").body
        except SyntaxError as error:
            raise self._explain(error) from None
        except ValueError:
            raise ConditionError("it holds a character that is not text") from None
        except (RecursionError, MemoryError):
            raise ConditionError(f"it is nested more than {MAX_DEPTH} deep") from None

    def _explain(self, error: SyntaxError) -> ConditionError:
        outside_strings = _STRING.sub(lambda found: " " * len(found[0]), self._text)
        for pattern, hint in _HABITS:
            if found := re.search(pattern, outside_strings):
                return ConditionError(hint, found.start())
        if "too many nested" in error.msg:
            return ConditionError(f"it is nested more than {MAX_DEPTH} deep")
        last = len(self._text.rstrip()) - 1
        if not error.lineno or not error.offset:
            return ConditionError(error.msg, last)
        offset = self._line_starts[min(error.lineno, len(self._lines)) - 1] + error.offset - 1 + self._shift
        return ConditionError(error.msg.partition(" (detected at")[0], max(0, min(offset, last)))

    def _offset(self, line: int, byte: int) -> int:
        return self._line_starts[line - 1] + len(self._lines[line - 1].encode()[:byte].decode())

    def text_of(self, node: ast.expr) -> str:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._code[self._offset(node.lineno, node.col_offset) : end]

    def refuse(self, node: ast.expr, cause: str) -> ConditionError:
        """An error that points at `node`, or at the name after its dot."""
        offset = self._offset(node.lineno, node.col_offset)
        if isinstance(node, ast.Attribute):
            offset += len(self.text_of(node)) - len(node.attr)
        return ConditionError(cause, max(0, offset + self._shift))
