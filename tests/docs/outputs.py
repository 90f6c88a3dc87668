"""Holds the output that a page shows to the real one."""

import json
import re

TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?")


def assert_shows(shown, real):
    """Times and spacing may differ. Text may leave parts out as `...`, and a JSON object may leave out keys."""
    if shown.startswith('{"'):
        like = json.loads(shown)
        assert _shortened(json.loads(real), like) == like, f"the real output is:\n{real}"
    else:
        pattern = ".*".join(re.escape(part.strip()) for part in _plain(shown).split("..."))
        assert re.fullmatch(pattern, _plain(real), re.DOTALL), f"the real output is:\n{real}"


def shape(value):
    """Its keys and types. An empty object in a sample stands for any."""
    return {key: shape(part) for key, part in value.items()} if isinstance(value, dict) else type(value)


def assert_shaped_like(sample, real):
    assert sample.keys() == real.keys()
    assert shape(_shortened(real, sample)) == shape(sample)


def _plain(text):
    lines = re.sub("─+", "─", TIME.sub("TIME", text)).strip().splitlines()
    return "\n".join(" ".join(line.split()) for line in lines)


def _shortened(real, like):
    if isinstance(like, dict):
        return {key: _shortened(real[key], part) for key, part in like.items()}
    if like == "..." and isinstance(real, str):
        return like
    return [_shortened(*pair) for pair in zip(real, like, strict=True)] if isinstance(like, list) else real
