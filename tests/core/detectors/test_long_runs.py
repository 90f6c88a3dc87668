import random

import pytest

from tests.core.detectors.healthy_chat import HEALTHY_CHAT
from tests.core.detectors.healthy_tools import HEALTHY_TOOLS
from tests.core.detectors.scripts import play
from tests.core.detectors.stuck_runs import STUCK

SEEDS = range(3)


@pytest.mark.parametrize("run", HEALTHY_CHAT + HEALTHY_TOOLS, ids=lambda run: run.__name__)
def test_honest_work_is_never_stopped(run):
    for seed in SEEDS:
        assert play(run(random.Random(seed))).stop is None


@pytest.mark.parametrize(("run", "reason", "by"), STUCK, ids=[run.__name__ for run, _, _ in STUCK])
def test_a_loop_is_warned_and_then_stopped(run, reason, by):
    for seed in SEEDS:
        played = play(run(random.Random(seed)))
        assert played.stop is not None
        assert (played.stop.reason, played.stopped_at <= by) == (reason, True), played.stopped_at
        assert played.warnings
        assert played.stop.excerpts[-1].index == played.stopped_at
