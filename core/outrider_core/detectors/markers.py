"""Marks that frameworks and services put on a message, which make every copy of it look new."""

import re

# "Thought 3:" in a ReAct prompt. "Step 3:" stays, since its number may be all that a report has to say.
_TURN_NUMBER = re.compile(r"^(thought|action|observation) \d+:", re.IGNORECASE | re.MULTILINE)
_TURN_LABELS = ("Thought ", "Action ", "Observation ")
_STAMP = re.compile(r"[\[(]?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z-]{0,16}[\])]? ")
STAMP_STARTS = frozenset("[(012")
_SENDS = re.compile(r"(?<![a-z])(?:post|send|notify|publish|create|submit|reply|comment)(?![a-z])", re.IGNORECASE)
_BARE_ID = re.compile(r"""\bid["']?\s?[:=]\s?["']?\d+""", re.IGNORECASE)
# A command's name comes this early in its text, and a receipt is no longer than this.
LONGEST_NAME = 24
LONGEST_RECEIPT = 160


def without_turn_numbers(text: str) -> str:
    return _TURN_NUMBER.sub(r"\1:", text) if text.startswith(_TURN_LABELS) else text


def after_stamp(text: str) -> str | None:
    """The rest of a message that opens with the time of day, as a line of a log does."""
    stamp = _STAMP.match(text)
    return text[stamp.end() :] if stamp else None


def without_issued_id(result: str, tool: str, call: str) -> str:
    """An `id` is data when it is fetched, but a receipt when something has just been sent."""
    if not (_SENDS.search(tool) or _SENDS.search(call, 0, LONGEST_NAME)):
        return result
    return _BARE_ID.sub("id", result, count=1)
