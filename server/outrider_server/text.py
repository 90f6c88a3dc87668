import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line, with control characters spelt out, so that users' text cannot alter a terminal or forge a log line."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))
