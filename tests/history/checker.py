"""Judges a history. Every reply carries the revision it saw, so the one possible order need not be searched for."""

from outrider.v1.common_pb2 import Reason
from tests.history.model import Model, Violation, expect

_READS = {"get", "list_entries", "get_task", "get_message_state"}
# These change something only if this field of the reply is set.
_EFFECTS = {"receive": "messages", "claim_steps": "steps", "delete": "deleted", "break_lock": "broken"}


def is_change(exchange):
    present = {field.name for field, _ in exchange.response.ListFields()}
    return (
        exchange.name not in _READS and "refusal" not in present and _EFFECTS.get(exchange.name, "revision") in present
    )


def check(history):
    """Raises `Violation` unless the calls of one space took effect once each, in an order that respects real time."""
    # A change makes its revision, so it comes before the calls that only saw it.
    ordered = sorted(
        history, key=lambda exchange: (exchange.response.revision, not is_change(exchange), exchange.began)
    )
    model = _check_replies(ordered)
    _check_real_time(ordered)
    return model


def _check_replies(ordered):
    model, last_change = Model(), None
    for exchange in ordered:
        try:
            if is_change(exchange):
                if last_change and last_change.response.revision == exchange.response.revision:
                    raise Violation(f"its revision was also given to {_describe(last_change)}")
                last_change = exchange
            _replay(model, exchange)
        except (Violation, KeyError) as error:
            cause = f"it names {error}, which was lost" if isinstance(error, KeyError) else error
            raise Violation(f"{_describe(exchange)}: {cause}") from None
    return model


def _check_real_time(ordered):
    latest_start = None
    for exchange in ordered:
        if latest_start and exchange.ended < latest_start.began:
            raise Violation(f"{_describe(latest_start)} went back in time: it began after {_describe(exchange)} ended")
        if not latest_start or exchange.began > latest_start.began:
            latest_start = exchange


def _replay(model, exchange):
    reply = exchange.response
    due = getattr(model, exchange.name)(exchange.request, reply)
    found = Reason.Name(reply.refusal.reason).removeprefix("REASON_") if reply.HasField("refusal") else None
    expect("the refusal", found, due)


def _describe(exchange):
    request, response = (" ".join(str(part).split())[:400] for part in (exchange.request, exchange.response))
    return f"{exchange.name}({request}) -> ({response}) on attempt {exchange.attempts}"
