"""Every block of the manual is run by a test."""

from pathlib import Path

import pytest

from tests.docs.manual import PAGES, ROOT, blocks, read
from tests.docs.outputs import assert_shows
from tests.docs.reader import LANGUAGES, adapter_in

# The blocks that the reader leaves, by page and language, and the file whose tests take them from the page.
ELSEWHERE = {
    ("docs/architecture.md", "mermaid"): "tests/docs/test_samples.py",
    ("docs/console.md", "sh"): "tests/console/test_manual.py",
    ("docs/install.md", "sh"): "tests/packaging/conftest.py",
    ("docs/loops.md", "json"): "tests/docs/test_samples.py",
    ("docs/operations.md", "json"): "tests/docs/test_samples.py",
    ("docs/typescript.md", "sh"): "tests/typescript/test_client.py",
    ("docs/typescript.md", "ts"): "tests/typescript/test_client.py",
}
# These need their frameworks. tests/adapters/manual.py follows them, and fails on a block that it does not run.
ADAPTERS = [page for page in PAGES if page.startswith("docs/adapters/")]
OWN = [page for page in PAGES if page not in ADAPTERS]
# Each starts many processes, so `.ci/steps/docs.sh` follows them and `make test` does not.
SLOW = ["README.md", *(f"docs/{name}.md" for name in ("access", "cluster", "guarantees", "on-call", "operations"))]


def languages_followed(page):
    return {block.language for block in blocks(page) if (page, block.language) not in ELSEWHERE} & set(LANGUAGES)


@pytest.mark.parametrize("page", OWN)
def test_no_block_is_left_out(page):
    taken = {*LANGUAGES, *(language for listed, language in ELSEWHERE if listed == page)}
    assert [str(block) for block in blocks(page) if block.language not in taken] == []


@pytest.mark.parametrize(("page", "language"), ELSEWHERE)
def test_a_test_that_is_said_to_run_a_block_takes_it_from_the_page(page, language):
    assert blocks(page, language)
    assert f'blocks("{page}", "{language}")' in read(ELSEWHERE[page, language])


@pytest.mark.parametrize("page", ADAPTERS)
def test_an_adapters_page_is_followed_by_its_tests(page):
    tests = [path.read_text(encoding="utf-8") for path in ROOT.glob("tests/adapters/test_*.py")]
    assert any(f'"{Path(page).name}"' in text and "manual.follow(" in text for text in tests)


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.integration] * (page in SLOW)) for page in OWN if languages_followed(page)],
)
def test_a_page_works_from_top_to_bottom(reader, page, request):
    if "db.internal" in read(page):
        reader.replacements["postgresql://outrider@db.internal/agents"] = request.getfixturevalue("database")
        reader.need_sidecar()  # for a SQLite store to move from
    reader.follow(page, languages_followed(page))


def test_an_adapters_example_on_another_page_is_taken_from_its_own():
    borrowed = [block for page in OWN for block in blocks(page) if adapter_in(block)]
    assert borrowed
    for block in borrowed:
        own = read(f"docs/adapters/{adapter_in(block).replace('_', '-')}.md")
        assert set(block.text.splitlines()) <= set(own.splitlines()), block


def test_the_readmes_program_runs(reader):
    reader.follow("README.md", ["yaml", "python"])
    assert reader.printed.startswith("True Please review the draft. 640\n")


@pytest.mark.parametrize(
    ("shown", "real"), [("a b", "a c"), ("a", "a\nb"), ("a ... c", "a b"), ("", "a"), ('{"a": 1}', '{"a": 2, "b": 1}')]
)
def test_output_that_differs_is_noticed(shown, real):
    with pytest.raises(AssertionError):
        assert_shows(shown, real)


@pytest.mark.parametrize(
    "command", ["outrider graph --gone x", "outrider serve --gone", "make gone", "pip install .[gone]"]
)
def test_a_stale_command_is_noticed(reader, command):
    with pytest.raises(AssertionError):
        reader.shell(command)
