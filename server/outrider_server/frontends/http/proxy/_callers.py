"""Whose call it is: the space, the task and the agent, from the address and the headers."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from outrider._transport.channel import Connector
from outrider.adapters._shared.memory import Recent
from outrider.adapters._shared.reporter import name_of
from outrider_server.frontends.http.proxy._errors import Rejection

_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Access:
    """How a caller reaches the sidecar, and what holds for its calls unless it says otherwise."""

    connector: Connector
    space: str = "default"
    agent: str = ""
    opens_tasks: bool = True
    task: str = ""  # if set, all its calls are this task's or a descendant's


# Gives the access that an Outrider token allows, or raises `AccessDenied`.
Admit = Callable[[str], Access]


class _Program(NamedTuple):
    """The headers in which a coding agent names its conversation, one thread of it, and that thread's parent."""

    name: str
    session: str
    thread: str
    parent: str
    names_main_thread: bool = True


_PROGRAMS = (
    _Program("codex", "session-id", "thread-id", "x-codex-parent-thread-id"),
    _Program("opencode", "x-opencode-session-id", "x-opencode-session-id", "x-opencode-parent-session-id"),
    _Program(
        "claude-code", "x-claude-code-session-id", "x-claude-code-agent-id", "x-claude-code-parent-agent-id", False
    ),
)


class Caller(NamedTuple):
    space: str
    task: str
    agent: str
    thread: str  # tells one conversation in the task from another
    openings: list[dict[str, Any]]  # the requests that open the task and its ancestors, if they are not open


def program_of(headers: Mapping[str, str]) -> str:
    """Empty for a program that does not say what it is."""
    said = f"{headers.get('originator', '')} {headers.get('user-agent', '')}".lstrip().lower()
    if said.startswith("codex") or "x-codex-parent-thread-id" in headers:
        return "codex"
    if said.startswith("claude-cli"):
        return "claude-code"
    return next((it.name for it in _PROGRAMS[1:] if it.session in headers), "")


class Callers:
    def __init__(self) -> None:
        # The task of each sub-agent, whose own sub-agents name only it.
        self._tasks: Recent[tuple[str, str, str], str] = Recent(_MOST_REMEMBERED)
        # The task and thread of each stored response. A call that continues one has no first message to go by.
        self._responses: Recent[tuple[str, str], tuple[str, str]] = Recent(_MOST_REMEMBERED)

    def identify(self, headers: Mapping[str, str], access: Access, task: str, origin: str, continues: str) -> Caller:
        """`task` is the address's. `origin` is the caller's token and first message, to group calls that name none."""
        space = access.space if access.task else headers.get("outrider-space") or access.space
        named = access.task or task or headers.get("outrider-task", "")
        digest = f"conversation-{hashlib.sha256(origin.encode(errors='replace')).hexdigest()[:20]}"
        session, thread, parent = _threads(headers)
        if not space.isprintable():
            raise Rejection(400, "invalid", "the header Outrider-Space must be printable text in UTF-8")
        earlier_task, digest = self._responses.get((space, continues), (digest, digest))
        task = self._tasks.get((space, named, parent)) or named or session or earlier_task
        if thread:
            task = self._tasks[space, named, thread] = self._tasks.get((space, named, thread)) or f"{task}/{thread}"
        agent = headers.get("outrider-agent") or access.agent or program_of(headers) or "agent"
        return Caller(space, task, agent, thread or session or digest, _openings(headers, access, named, task, agent))

    def remember_response(self, caller: Caller, response: str) -> None:
        self._responses[caller.space, response] = caller.task, caller.thread


def _threads(headers: Mapping[str, str]) -> tuple[str, str, str]:
    """The session, and for a sub-agent its own thread and its parent's."""
    for program in _PROGRAMS:
        session, thread, parent = (_as_name(headers.get(name, "")) for name in program[1:4])
        if thread and (parent or not program.names_main_thread):
            return session if session not in ("", thread) else parent, thread, parent
        if session or thread:
            return session or thread, "", ""
    return "", "", ""


def _as_name(text: str) -> str:
    return text and name_of(text.replace("/", "-"))


def _openings(headers: Mapping[str, str], access: Access, named: str, task: str, agent: str) -> list[dict[str, Any]]:
    """Of a named child task, only the sub-agents beneath it are opened."""
    root, *below = task.split("/")
    openings: list[dict[str, Any]] = []
    if access.opens_tasks and "/" not in named:
        openings.append({"name": root, "profile": "proxy", "labels": _labels(headers), "revive": True})
    for depth in range(named.count("/"), len(below)):
        openings.append({"task": "/".join([root, *below[:depth]]), "name": below[depth], "agent": agent})
    return openings


def _labels(headers: Mapping[str, str]) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in headers.get("outrider-labels", "").split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise Rejection(400, "invalid", "the header Outrider-Labels takes NAME=VALUE, with commas between several")
    return {name.strip(): value.strip() for name, _, value in pairs}
