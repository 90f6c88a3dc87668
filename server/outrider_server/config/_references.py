"""Checks across settings: names that must exist, and keys that need or exclude each other."""

from collections.abc import Iterator

from outrider_core.routing.checks import Finding, Path, each_rule
from outrider_core.routing.conditions import suggestion
from outrider_core.routing.table import Workflow
from outrider_core.settings import BUILT_IN_PROFILES, Settings


def settings_errors(settings: Settings) -> Iterator[Finding]:
    if settings.talk == "supervisor_only" and settings.supervisor is None:
        yield Finding(("talk",), "talk: supervisor_only needs the key 'supervisor'")
    yield from _agent(settings, ("supervisor",), settings.supervisor)
    if not isinstance(settings.talk, str):
        for sender, recipient in sorted(settings.talk):
            yield from _agent(settings, ("talk",), sender)
            if recipient not in settings.groups:
                yield from _agent(settings, ("talk",), recipient)
    for group, members in settings.groups.items():
        if group in (settings.agents or ()):
            yield Finding(("groups", group), f"{group!r} is both a group and an agent")
        for index, member in enumerate(members):
            yield from _agent(settings, ("groups", group, index), member)
    for index, link in enumerate(settings.escalation.chain):
        path = ("escalation", "chain", index)
        if link.arbiter is not None and link.webhook is not None:
            yield Finding(path, "a link has an arbiter or a webhook, not both; make them two links")
        if link.secret_env is not None and link.webhook is None:
            yield Finding((*path, "secret_env"), "secret_env signs a webhook, and this link has none")
        yield from _agent(settings, (*path, "arbiter"), link.arbiter)


def workflow_errors(settings: Settings, workflow: Workflow) -> Iterator[Finding]:
    profiles = {*BUILT_IN_PROFILES, *settings.profiles}
    if workflow.profile not in profiles:
        yield Finding(("profile",), f"undefined profile {workflow.profile!r}{suggestion(workflow.profile, profiles)}")
    yield from _length(settings, (), workflow.name)
    for stage in workflow.stages:
        yield from _length(settings, ("stages", stage), stage)
    for path, rule in each_rule(workflow):
        yield from _agent(settings, (*path, "target"), rule.target)
        for key, names in (("parallel", rule.parallel), ("fallback", rule.fallback)):
            for index, name in enumerate(names):
                yield from _agent(settings, (*path, key, index), name)


def _agent(settings: Settings, path: Path, name: str | None) -> Iterator[Finding]:
    if name is not None:
        yield from _length(settings, path, name)
        if settings.agents is not None and name not in settings.agents:
            yield Finding(path, f"{name!r} is not listed in agents{suggestion(name, settings.agents)}")


def _length(settings: Settings, path: Path, name: str) -> Iterator[Finding]:
    if (size := len(name.encode())) > (limit := settings.limits.name_bytes):
        yield Finding(path, f"this name has {size:,} bytes, and limits.name_bytes is {limit:,}")
