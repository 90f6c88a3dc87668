"""Giving back what was granted to a caller that has gone, so that it is neither charged nor held by nobody."""

from typing import Any

from outrider._transport.methods import Fields

GRANTS = frozenset(("reserve", "acquire_lock", "claim_steps"))
# These give something back, so they are sent even if their caller has gone.
ENDINGS = frozenset(("settle", "release_hold", "release_lock"))


def giving_back(name: str, fields: Fields, response: Any) -> list[tuple[str, Fields]]:
    """The calls that undo a grant. One that was asked for under a `request_id` stays, for its repeat to find."""
    if name not in GRANTS or fields.get("request_id") or response.HasField("refusal"):
        return []
    caller: Fields = {key: fields[key] for key in ("task", "agent", "handle") if key in fields}
    if name == "reserve":
        return [("release_hold", {"hold": response.hold, **caller})]
    if name == "acquire_lock":
        return [
            (
                "release_lock",
                {"key": fields["key"], "more_keys": fields.get("more_keys"), "token": response.token, **caller},
            )
        ]
    attempts = ({"task": step.task, "step": step.id, "token": step.token} for step in response.steps)
    return [("fail_step", {**attempt, "agent": fields["agent"], "hand_back": True}) for attempt in attempts]
