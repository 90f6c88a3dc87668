"""Judges from a tool's result whether the call worked."""

import re

from outrider_core.native.wording import Cue, Wording
from outrider_core.state.observation import Outcome

_THROTTLED, _SUCCESS, _FAILURE = int(Cue.THROTTLED), int(Cue.SUCCESS), int(Cue.FAILURE)
_NOT_FOUND, _EXHAUSTED = int(Cue.NOT_FOUND), int(Cue.EXHAUSTED)

SHORT_RESULT = 160
# An empty list of warnings or errors is good news.
_EMPTY_LIST = re.compile(rb'(?<!ings":)(?<!ings": )(?<!rors":)(?<!rors": )\[ ?\]')
_FILLED_LIST = re.compile(rb"\[ ?[^ \]]")
_ERROR_STATUS = re.compile(rb"(?:http[ /.\d]* |\W*(?:status|code|status_code)\W+)?[45][0-2]\d\b(?:\W*$| [a-z]|[,:])")


def outcome_of(wording: Wording, failed: bool | None) -> Outcome:
    """Only the opening words count: further in, `error` is more likely to be the content of a file."""
    cues = wording.opening_cues
    if cues & _THROTTLED and failed is not False:
        return "throttled"
    if failed or (failed is None and cues & _FAILURE and not cues & _SUCCESS):
        return "failed"
    if cues & _NOT_FOUND:
        return "not_found"
    text = wording.text
    if len(text) > SHORT_RESULT:
        return "ok"
    if cues & _EXHAUSTED or text in (b"{}", b"null") or (_EMPTY_LIST.search(text) and not _FILLED_LIST.search(text)):
        return "exhausted"
    return "failed" if failed is None and _ERROR_STATUS.match(text) else "ok"
