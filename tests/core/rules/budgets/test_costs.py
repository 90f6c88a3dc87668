from outrider_core.state.spending import MOST_POINTS


def history(core, task="t"):
    return [(point.at, point.spent.tokens) for point in core.get_cost(task=task, with_history=True).history]


def test_spending_over_time_includes_descendants_and_outlives_the_task(core):
    start = core.wall
    core.open_task(task="t", name="child")
    for task, tokens, then in (("t", 5, 0), ("t", 5, 10), ("t/child", 20, 10), ("t", 1, 0)):
        core.charge(task=task, tokens=tokens)
        core.advance(then)
    core.finish_task(task="t")

    assert history(core) == [(start, 10), (start + 10, 30), (start + 20, 31)]
    assert history(core, "t/child") == [(start + 10, 20)]


def test_a_long_history_is_thinned_evenly_and_survives_a_restart(core):
    start = core.wall
    for _ in range(3_000):
        core.advance(1)
        core.charge(task="t", tokens=1)

    points = history(core)
    assert MOST_POINTS / 2 <= len(points) <= MOST_POINTS
    assert all(tokens == at - start for at, tokens in points)
    spent = [0, *(tokens for _, tokens in points)]
    assert spent[-1] == 3_000
    assert max(map(int.__sub__, spent[1:], spent)) < 3_000 / 20
    for recovered in (core.replayed(), core.restored()):
        core.space = recovered
        assert history(core) == points
