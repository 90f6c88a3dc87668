"""Warnings about settings that are valid and can have no effect, which would otherwise pass for protection."""

from collections.abc import Iterator, Mapping
from typing import Any

from outrider_core.routing.checks import Finding, Path
from outrider_core.settings import Settings, SpaceBudget


def idle_settings(settings: Settings, written: Any) -> Iterator[Finding]:
    """`written` is the file's data, which tells a default from a choice."""
    given = written if isinstance(written, dict) else {}
    yield from _budgets(settings, ("space_budgets",), settings.space_budgets, given.get("space_budgets"))
    for label, budgets in settings.label_budgets.items():
        path = ("label_budgets", label)
        if "*" in label or "=" in label:
            yield Finding(path, f"{label!r} is taken as one label's exact name; its values and patterns go beneath it")
        if not budgets:
            yield Finding(path, f'label {label!r} has no budget; "*" gives one to each of its values')
        yield from _budgets(settings, path, budgets, given["label_budgets"][label])
    for name, profile in settings.profiles.items():
        path = ("profiles", name)
        if "*" in name:
            yield Finding(path, "a profile is chosen by its exact name, so this is no pattern")
        if profile.max_cost_micros is not None and _has_no_prices(settings):
            yield Finding(path, _NO_PRICES)
        if profile.silence and profile.silence >= settings.limits.idle_task:
            yield Finding((*path, "silence"), "limits.idle_task cancels a task before it can be silent for so long")
    is_enforcing = settings.mode == "enforce" or any(it.mode == "enforce" for it in settings.profiles.values())
    if settings.shadow and not is_enforcing:
        yield Finding(("shadow",), "every rule is in shadow mode already")
    if settings.supervisor and settings.talk == "anyone":
        yield Finding(("supervisor",), "only `talk: supervisor_only` uses the supervisor")
    if settings.escalation.default != "wait" and not settings.escalation.chain:
        yield Finding(
            ("escalation", "default"), "it applies when the chain's last link times out, and there is no chain"
        )
    for group, members in settings.groups.items():
        if not members:
            yield Finding(("groups", group), f"group {group!r} has no members, so a message to it reaches nobody")


_NO_PRICES = "money is limited, but no model has a price, so only calls that name no model pass, and those cost nothing"


def _has_no_prices(settings: Settings) -> bool:
    return not settings.prices and settings.built_in_prices is False


def _budgets(settings: Settings, path: Path, budgets: Mapping[str, SpaceBudget], written: Any) -> Iterator[Finding]:
    for name, budget in budgets.items():
        if budget.max_tokens is None and budget.max_cost_micros is None:
            yield Finding((*path, name), "this budget has neither max_tokens nor max_cost, so it caps nothing")
        elif budget.max_cost_micros is not None and _has_no_prices(settings):
            yield Finding((*path, name), _NO_PRICES)
        if set(name) & set("?[") or ".*" in name:
            yield Finding((*path, name), f"only * is special in a pattern, so the rest of {name!r} is taken literally")
        if budget.alert and "alert" in written[name] and not settings.escalation.has_webhook:
            yield Finding((*path, name, "alert"), "alerts go to the escalation chain's webhook, and it has none")
