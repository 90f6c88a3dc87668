"""Who made a decision, as the trace and later deciders are told."""

from typing import NamedTuple

from outrider_core.rules.shared import Call, quoted, trace
from outrider_core.state.events import Escalation
from outrider_core.state.world import Task


class Decider(NamedTuple):
    arbiter: str
    name: str  # a caller may give any name, so its token's name is always recorded too
    token: str

    def did(self, what: str, guidance: str = "") -> str:
        if self.arbiter:
            who = f"arbiter {quoted(self.arbiter)}" + (f" ({quoted(self.name)})" if self.name else "")
        else:
            who = quoted(self.name or self.token) if self.name or self.token else "a person"
        with_token = f" with token {quoted(self.token)}" if self.token and (self.name or self.arbiter) else ""
        return f"{what} by {who}{with_token}" + (f": {guidance}" if guidance else "")

    def note(
        self, call: Call, task: Task, escalation: Escalation, kind: str, what: str, guidance: str, **details: object
    ) -> None:
        details |= {key: value for key, value in (("by", self.name), ("token", self.token)) if value}
        trace.note(call, task, kind, self.did(what, guidance), self.arbiter, escalation=escalation.id, **details)
