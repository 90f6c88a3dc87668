"""The manual's pages, as Markdown reads them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    output: str | None = None  # the `text` block straight after a `python` one

    def __str__(self):
        return f"{self.page}:{self.line}"


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(read(page))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page, language=None):
    found, tokens = [], _tokens(page)
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        if token.type in ("fence", "code_block") and not (before and (before.info, token.info) == ("python", "text")):
            output = after.content if after and (token.info, after.info) == ("python", "text") else None
            found.append(Block(page, token.map[0] + 1, token.info, token.content, output))
    return [block for block in found if language in (None, block.language)]


def spans(page):
    """The code within its prose and tables."""
    return [child.content for child in _inline(page) if child.type == "code_inline"]


def links(page):
    return [target for child in _inline(page) if (target := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them."""
    found, tokens = set(), _tokens(page)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            anchor = slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                anchor = f"{slug}-{(repeats := repeats + 1)}"
            found.add(anchor)
    return found


def commands(block):
    """Each command of a shell block, with the output that is shown for it: in an `sh` block, None."""
    command = r"(?:.*<<EOF\n(?:.*\n)*?EOF\n|(?:.*\\\n)*.+\n)"
    if block.language == "sh":
        return [(text, None) for text in re.findall(command, block.text)]
    assert block.text.startswith("$ "), f"{block} shows output with no command"
    return re.findall(rf"(?m)^\$ ({command})((?:(?!\$ ).*\n)*)", block.text)
