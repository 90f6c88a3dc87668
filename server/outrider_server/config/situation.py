"""A task's state as someone describes it, in a case or on the command line."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

from outrider_core.routing.conditions import suggestion
from outrider_core.routing.context import BudgetView, Context
from outrider_core.routing.matching import Choice
from outrider_core.routing.table import Workflow
from outrider_core.settings import Profile, Settings
from outrider_core.units import Amount
from outrider_server.config._validation import Invalid, validate


class SituationError(ValueError):
    """The description does not fit the config."""


@dataclass(frozen=True)
class Budget:
    """Any of these; the others follow from them and from the limits that a run would have."""

    limit: Amount | None = None
    spent: Amount | None = None
    remaining: Amount | None = None
    cost_limit_micros: Amount | None = None
    cost_spent_micros: Amount | None = None
    cost_remaining_micros: Amount | None = None


@dataclass(frozen=True)
class Situation:
    stage: str
    workflow: str | None = None
    payload: dict[str, Any] = field(default_factory=dict)
    visits: dict[str, Amount] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    history: tuple[dict[str, Any], ...] = ()
    labels: dict[str, str] = field(default_factory=dict)

    def resolve(self, settings: Settings) -> tuple[Workflow, Context]:
        workflow = pick_workflow(settings, self.workflow)
        for stage in (self.stage, *self.visits):
            require_stage(workflow, stage)
        if self.stage in workflow.terminal:
            raise SituationError(f"{self.stage!r} is a terminal stage, so no rule is tried there")
        given, (tokens, cost_micros) = self.budget, budget_limits(settings, workflow)
        budget = BudgetView.of(
            *_limit_and_spent(tokens, given.limit, given.spent, given.remaining),
            *_limit_and_spent(
                cost_micros, given.cost_limit_micros, given.cost_spent_micros, given.cost_remaining_micros
            ),
        )
        # Being at a stage is a visit to it.
        visits = {self.stage: 1, **self.visits}
        return workflow, Context(self.payload, self.stage, visits, list(self.history), budget, self.labels)


def budget_limits(settings: Settings, workflow: Workflow) -> tuple[int | None, int | None]:
    """The tokens and money that a run starts with: the workflow's limits, and its profile's where it has none."""
    own, profile = workflow.limits, settings.profiles.get(workflow.profile) or Profile()
    return (
        profile.max_tokens if own.tokens is None else own.tokens,
        profile.max_cost_micros if own.cost_micros is None else own.cost_micros,
    )


def describe_situation(data: dict[str, Any]) -> Situation:
    try:
        return validate(Situation, data)
    except Invalid as invalid:
        raise SituationError(invalid.findings[0].cause) from None


def pick_workflow(settings: Settings, name: str | None) -> Workflow:
    workflows = settings.workflows
    if not workflows:
        raise SituationError("the config has no workflows")
    if name is None and len(workflows) == 1:
        return next(iter(workflows.values()))
    if name is None:
        raise SituationError(f"the config has several workflows, so name one: {', '.join(workflows)}")
    if name not in workflows:
        raise SituationError(
            f"no workflow {name!r}{suggestion(name, workflows) or '; there are ' + ', '.join(workflows)}"
        )
    return workflows[name]


def require_stage(workflow: Workflow, stage: str) -> None:
    if stage not in workflow.stages and stage not in workflow.terminal:
        known = [*workflow.stages, *workflow.terminal]
        hint = suggestion(stage, known) or f"; there are {', '.join(known)}"
        raise SituationError(f"workflow {workflow.name!r} has no stage {stage!r}{hint}")


def accent_note(choice: Choice, *others: str) -> str | None:
    """Explains a result that nobody could see the reason for: two texts that look alike and differ."""
    shown = (text for tried in choice.tried for text in (tried.condition, *tried.values.values()))
    if all(unicodedata.is_normalized("NFC", text) for text in (*shown, *others)):
        return None
    return (
        "some accents here are stored apart from their letters, which typed text will not equal; use Unicode form NFC"
    )


def _limit_and_spent(
    configured: int | None, limit: int | None, spent: int | None, remaining: int | None
) -> tuple[int | None, int]:
    if remaining is None:
        return (configured if limit is None else limit), spent or 0
    if limit is None:
        limit = max(configured or 0, remaining) if spent is None else spent + remaining
    if remaining > limit or (spent is not None and max(limit - spent, 0) != remaining):
        raise SituationError("the budget does not add up: remaining must be the limit less what is spent")
    return limit, limit - remaining if spent is None else spent
