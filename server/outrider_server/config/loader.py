"""The steps from a file to `Settings`: parse, validate, name the workflows, and check across keys."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from outrider_core.routing.checks import Finding, find_errors
from outrider_core.routing.lints import find_warnings
from outrider_core.routing.table import Rule, Workflow
from outrider_core.settings import BUILT_IN_PROFILES, Settings
from outrider_server.config import _references as references
from outrider_server.config import _webhooks as webhooks
from outrider_server.config._budgets import budget_warnings
from outrider_server.config._document import Document
from outrider_server.config._idle import idle_settings
from outrider_server.config._problems import MAX_PROBLEMS, ConfigError, Problem
from outrider_server.config._schema import adapter, numbered
from outrider_server.config._validation import validate_document
from outrider_server.config._yaml import read

DEFAULT_WORKFLOW = "default"


@dataclass(frozen=True)
class ConfigFile(Settings):
    """The settings, and a shorthand: top-level `stages` are the workflow `default`."""

    stages: dict[str, tuple[Rule, ...]] | None = None


@dataclass(frozen=True)
class Review:
    settings: Settings
    warnings: tuple[Problem, ...]


def load(path: str | os.PathLike[str]) -> Settings:
    """The settings to serve with. Raises `ConfigError`."""
    config = _Config(read(path))
    config.refuse(chain(config.errors(), webhooks.unset_variables(config.settings)))
    return webhooks.with_addresses(config.settings)


def review(path: str | os.PathLike[str]) -> Review:
    """Like `load`, with warnings. It may run far from the sidecar, so an unset variable is only one of those."""
    config = _Config(read(path))
    config.refuse(config.errors())
    findings = chain(
        config.in_workflows(find_warnings),
        config.in_workflows(partial(budget_warnings, config.settings)),
        webhooks.unset_variables(config.settings),
        idle_settings(config.settings, config.document.data()),
    )
    return Review(config.settings, tuple(sorted(set(map(config.document.locate, findings)))))


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a config file, for editors."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **adapter(ConfigFile).json_schema(),
        "title": "Outrider configuration",
        "patternProperties": {"^x-": {}},
    }


class _Config:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._file = file = validate_document(ConfigFile, document)
        workflows = {name: replace(workflow, name=name) for name, workflow in file.workflows.items()}
        if file.stages is not None:
            if DEFAULT_WORKFLOW in workflows:
                self.refuse(
                    [Finding(("stages",), "top-level stages are the workflow 'default', which is in workflows")]
                )
            start = next(iter(file.stages), "")
            workflows[DEFAULT_WORKFLOW] = Workflow(DEFAULT_WORKFLOW, start, ("DONE",), numbered(file.stages))
        given = {field.name: getattr(file, field.name) for field in fields(Settings)}
        profiles = dict(file.profiles)
        for name in profiles.keys() & BUILT_IN_PROFILES:
            written = document.data()["profiles"][name]
            keys = {
                f"{key}_micros" if key == "max_cost" else key for key in (written if isinstance(written, dict) else ())
            }
            own = {key: getattr(profiles[name], key) for key in keys}
            profiles[name] = replace(BUILT_IN_PROFILES[name], **own)
        self.settings = replace(Settings(**given), workflows=workflows, profiles=profiles)

    def errors(self) -> Iterator[Finding]:
        yield from references.settings_errors(self.settings)
        yield from webhooks.address_errors(self.settings)
        yield from self.in_workflows(partial(references.workflow_errors, self.settings))
        yield from self.in_workflows(find_errors)

    def in_workflows(self, find: Callable[[Workflow], Iterable[Finding]]) -> Iterator[Finding]:
        for name, workflow in self.settings.workflows.items():
            prefix = ("workflows", name) if name in self._file.workflows else ()
            for finding in find(workflow):
                yield replace(finding, path=(*prefix, *finding.path))

    def refuse(self, findings: Iterable[Finding]) -> None:
        if problems := [self.document.locate(finding) for finding in islice(findings, MAX_PROBLEMS)]:
            raise ConfigError(problems)
