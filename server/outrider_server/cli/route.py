"""`outrider route`: which rule would a task follow, and why?"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from outrider_core.routing.matching import Choice, choose
from outrider_core.routing.table import Rule
from outrider_server.cli._labels import parse_labels
from outrider_server.cli._output import complain, fail, print_json, say
from outrider_server.config import ConfigError, review
from outrider_server.config.situation import SituationError, accent_note, describe_situation


def _json_option(name: str, meaning: str) -> Any:
    return typer.Option(envvar=f"OUTRIDER_{name}", metavar="JSON", help=meaning)


def command(
    file: Annotated[Path, typer.Argument(help="The config file.")],
    stage: Annotated[str, typer.Option(envvar="OUTRIDER_STAGE", help="The stage that the task is at.")],
    payload: Annotated[str, _json_option("PAYLOAD", "The task's payload.")] = "{}",
    workflow: Annotated[
        str | None, typer.Option(envvar="OUTRIDER_WORKFLOW", help="Which workflow, if the file has several.")
    ] = None,
    visits: Annotated[str, _json_option("VISITS", 'Visits by stage, such as {"READ": 2}.')] = "{}",
    budget: Annotated[str, _json_option("BUDGET", 'Parts of ctx.budget, such as {"remaining": 500}.')] = "{}",
    history: Annotated[str, _json_option("HISTORY", "The steps so far.")] = "[]",
    label: Annotated[
        list[str] | None, typer.Option(envvar="OUTRIDER_LABEL", help="A label of the task, as NAME=VALUE; repeatable.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", envvar="OUTRIDER_JSON", help="Print one JSON object.")] = False,
) -> None:
    """Show where a task would go from a stage. Exits 1 if no rule matches or a condition fails."""
    texts = {"payload": payload, "visits": visits, "budget": budget, "history": history}
    try:
        given = {name: _parse(name, text) for name, text in texts.items()}
        situation = describe_situation({"stage": stage, "workflow": workflow, "labels": parse_labels(label), **given})
        table, context = situation.resolve(review(file).settings)
    except ConfigError as error:
        fail(*error.problems)
    except SituationError as error:
        fail(error)
    except RecursionError:
        fail("the JSON is nested too deeply")
    choice = choose(table, context)
    failure = None if choice.rule else choice.error or f"no rule of stage {stage!r} matches"
    if as_json:
        print_json({**_facts(choice), "workflow": table.name, "stage": stage, "error": failure})
    else:
        _narrate(choice)
    if note := accent_note(choice):
        complain(f"warning: {note}")
    if failure:
        fail(failure)


def _parse(name: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        fail(f"--{name} is not valid JSON: {error}")


def _facts(choice: Choice) -> dict[str, Any]:
    rule = choice.rule or Rule(id="")
    return {
        "target": rule.target,
        "rule": rule.id or None,
        **{key: getattr(rule, key) for key in ("parallel", "next", "goto", "escalate", "fallback", "into")},
        **{key: getattr(rule, key) for key in ("join", "delay", "approval", "deadline", "default")},
        "items": choice.items,
        "tried": [asdict(tried) for tried in choice.tried],
    }


def _narrate(choice: Choice) -> None:
    for tried in choice.tried:
        outcome = "failed" if tried.error else "matched" if tried.matched else "did not match"
        say(f"{tried.rule} {outcome}: {' '.join(tried.condition.split()) or '(no condition)'}")
        for lookup, value in tried.values.items():
            say(f"    {lookup} = {value}")
    if choice.rule:
        say(f"-> {_action(choice.rule, choice.items)}")


def _action(rule: Rule, items: list[Any] | None) -> str:
    if rule.escalate:
        return "escalate"
    if rule.goto:
        return f"wait {rule.delay:g} s, then go to {rule.goto}" if rule.delay else f"go to {rule.goto}"
    if rule.approval:
        return f"ask a person {rule.approval!r}, then {' or '.join(rule.next)}"
    who = rule.target or f"{' and '.join(rule.parallel)} in parallel"
    if items is not None:
        who += f" for each of {len(items)} items"
    if rule.quorum:
        who += f" (join: {rule.join})"
    if rule.fallback:
        who += f" (fallback: {', '.join(rule.fallback)})"
    return f"{who}, then {' or '.join(rule.next) or 'the stage that the worker names'}"
