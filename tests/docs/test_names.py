"""What the manual's prose names or links to exists."""

import importlib
import inspect
import pkgutil
import re
from functools import cache
from typing import get_args
from urllib.parse import unquote, urlsplit

import pytest

import outrider._sync
from outrider_server.config import json_schema
from tests.docs.manual import PAGES, ROOT, anchors, blocks, links, read, spans
from tests.docs.stand_ins import command_line

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# The source never spells these out: keys of `outrider cost --json`, and gRPC's codes as metrics label them.
PUT_TOGETHER = {"by_model", "by_child", "invalid_argument", "permission_denied"}
SOURCES = (
    "server/**/*.py",
    "core/**/*.py",
    "proto/**/*.proto",
    "clients/python/outrider/**/*.py",
    "benchmarks/**/*.py",
    "setup.py",
)
# Their calls are of other libraries.
NOT_OF_THE_PYTHON_CLIENT = (
    "docs/typescript.md",
    "docs/api.md",
    "docs/performance.md",
    "docs/adapters/",
)


def find_command(words):
    command = command_line()
    for word in words:
        if hasattr(command, "commands") and not word.startswith("-"):
            assert word in command.commands, f"there is no `outrider {' '.join(words)}`"
            command = command.commands[word]
    return command


def flags_of(command):
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))


def variables_of(command):
    own = {parameter.envvar for parameter in command.params}
    return own.union(*map(variables_of, getattr(command, "commands", {}).values()))


@cache
def words_of_the_product():
    source = "".join(path.read_text(encoding="utf-8") for pattern in SOURCES for path in ROOT.glob(pattern))
    words = set(re.findall(r"\w+", source))
    return words | {word.removeprefix("REASON_").lower() for word in words if word.startswith("REASON_")}


def is_variable(name):
    """The client makes its variables' names from those of its options."""
    words = words_of_the_product()
    return name in variables_of(command_line()) | words or name.removeprefix("OUTRIDER_").lower() in arguments_of(
        outrider.Client
    )


@cache
def client_methods():
    found = {"Client": [outrider.Client]}
    for module in pkgutil.iter_modules(outrider._sync.__path__, "outrider._sync."):
        for _, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if kind.__module__.startswith("outrider"):
                found.setdefault(kind.__name__, []).append(kind)
                for name, method in inspect.getmembers(kind, inspect.isfunction):
                    found.setdefault(name, []).append(method)
    return found


def arguments_of(method):
    """With the keys of `**options: Unpack[...]`."""
    parameters = inspect.signature(method).parameters
    rest = [each.annotation for each in parameters.values() if each.kind is each.VAR_KEYWORD]
    return {*parameters, *(key for hint in rest for kind in get_args(hint) for key in kind.__annotations__)}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_within_the_project_leads_somewhere(page):
    broken = []
    for link in map(urlsplit, links(page)):
        target = ((ROOT / page).parent / unquote(link.path) if link.path else ROOT / page).resolve()
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors(target))):
            broken.append(link.geturl())
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for page in reached:
        paths = {urlsplit(link).path for link in links(page) if not urlsplit(link).scheme}
        targets = {(page.parent / path).resolve() for path in paths if path.endswith(".md")}
        reached += [target for target in targets if target.exists() and target not in reached]
    assert {ROOT / page for page in PAGES} - set(reached) == set()


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_flags_and_variables_that_a_page_names_exist(page):
    """A flag that stands alone must belong to `serve`, or to a command that the page names."""
    named = flags_of(find_command(["serve"]))
    shown = [line for block in blocks(page) if block.language in ("sh", "console") for line in block.text.splitlines()]
    for text in [*spans(page), *shown]:
        if typed := re.match(r"(?:\$ )?(?:\.venv/bin/)?outrider (?!is listening)([a-z].*)", text):
            named |= (flags := flags_of(find_command(typed[1].split())))
            assert set(FLAG.findall(text)) <= flags, text
    if page == "docs/cli.md":
        named = flags_of(command_line())
    assert {flag for text in spans(page) if text.startswith("--") for flag in FLAG.findall(text)} - named == set()
    assert [name for name in re.findall(r"OUTRIDER_\w+", read(page)) if not is_variable(name)] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_files_and_make_targets_that_a_page_names_exist(page):
    text = " ".join(f"`{span}`" for span in spans(page))
    paths = re.findall(
        r"[` ]((?:\.ci|benchmarks|clients|core|deploy|examples|proto|server|tests|tools)/[\w./-]*)", text
    )
    made_by_the_reader = {"deploy/tokens.yaml"}
    assert {path for path in paths if not (ROOT / path).exists()} <= made_by_the_reader
    assert set(re.findall(r"[` ]make ([a-z-]+)", text)) <= set(re.findall(r"(?m)^([a-z-]+):", read("Makefile")))


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith(NOT_OF_THE_PYTHON_CLIENT)])
def test_the_calls_that_a_page_names_are_the_clients(page):
    stale = []
    for text in spans(page):
        if call := re.fullmatch(r"(?:\w+\.)*(\w+)\((.*)\)", text):
            keywords = set(re.findall(r"(\w+)=", call[2]))
            if not any(keywords <= arguments_of(method) for method in client_methods().get(call[1], ())):
                stale.append(text)
    assert stale == []


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith("docs/adapters/")])
def test_the_snake_case_names_in_a_page_are_the_products(page):
    """Metrics are left to tests/server/telemetry/test_metrics.py."""
    names = {name for text in spans(page) if re.fullmatch(r"[a-z_.]+=?", text) for name in re.findall(r"\w*_\w+", text)}
    assert {name for name in names - words_of_the_product() if not name.startswith("outrider_")} <= PUT_TOGETHER


@pytest.mark.parametrize("name", ["Client", "Task", "Agent", "Board", "Hold", "Step", "Escalation"])
def test_the_python_reference_names_real_methods_and_arguments(name):
    section = read("docs/python.md").partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    calls = re.findall(r"`([a-z_]+)\((.*?)\)`", section)
    assert calls
    for method, arguments in calls:
        assert set(re.findall(r"\w+", arguments)) <= arguments_of(getattr(client_methods()[name][0], method)), method


def test_every_key_of_the_config_has_a_row_in_its_own_table():
    sections = read("docs/configuration.md").split("\n#")
    tables = [set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) for section in sections]
    schema = json_schema()
    records = {name: set(it["properties"]) for name, it in {"the top level": schema, **schema["$defs"]}.items()}
    # The table of a price's keys serves for these too.
    assert records.pop("LongContext") - {"above"} < records.pop("Tier") < records["Price"]
    for name, keys in records.items():
        closest = min(tables, key=lambda table: len(keys ^ table))
        assert keys == closest, f"docs/configuration.md does not match the keys of {name}"
