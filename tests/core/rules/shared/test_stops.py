import json

import pytest

from outrider_core.settings import Settings
from tests.core.harness import Harness

ROOMY = {"tokens": 10**9, "turns": 10**6}


@pytest.mark.parametrize(("mode", "kind", "unsent"), [("enforce", "stop", 1), ("shadow", "would_stop", 0)])
def test_a_loops_stop_names_the_entries_that_it_quotes(mode, kind, unsent):
    core = Harness(Settings(mode=mode))
    core.open_task(name="t", limits=ROOMY)
    for number in range(3):
        core.send(task="t", agent="x", to="y", text=f"order {number}")
        core.put(task="t", agent="x", key="k", json=str(number), overwrite=True)
        core.send(task="t", agent="a", to="b", text="Is it done yet?")

    entries = {entry.sequence: entry for entry in core.get_trace(task="t").entries}
    (stop,) = (json.loads(entry.details_json) for entry in entries.values() if entry.kind == kind)
    assert len(stop["evidence"]) == 3
    assert [entries[sequence].text for sequence in set(stop["entries"])] == ["Is it done yet?"] * (3 - unsent)
