"""`outrider check`: is this config sound, and does it route as its cases say?"""

from pathlib import Path
from typing import Annotated

import typer

from outrider_server.cli._output import complain, fail, say
from outrider_server.config import ConfigError, review
from outrider_server.config.cases import CaseReport, run_cases


def command(
    file: Annotated[Path, typer.Argument(help="The config file.")],
    cases: Annotated[
        Path | None, typer.Option(envvar="OUTRIDER_CASES", help="A YAML file of expected and forbidden transitions.")
    ] = None,
) -> None:
    """Check a config file. Exits 1 on an error or a failed case; warnings do not fail it."""
    try:
        reviewed = review(file)
        for warning in reviewed.warnings:
            complain(f"{warning.file}:{warning.line}:{warning.column}: warning: {warning.cause}")
        workflows = reviewed.settings.workflows
        say(f"{file}: valid, with {_count(len(workflows), 'workflow')} and {_count(len(reviewed.warnings), 'warning')}")
        if cases is not None:
            _show(run_cases(cases, reviewed.settings), name_workflows=len(workflows) > 1)
    except ConfigError as error:
        fail(*error.problems)


def _show(report: CaseReport, name_workflows: bool) -> None:
    say(f"{report.cases - len(report.failures)} of {_count(report.cases, 'case')} passed")
    say(f"{report.rules - len(report.uncovered)} of {_count(report.rules, 'rule')} covered")
    for workflow, rule in report.uncovered:
        say(f"not covered: {rule}" + (f" in {workflow}" if name_workflows else ""))
    if report.failures:
        fail(*report.failures)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
