import pytest

from outrider_server.config import review
from outrider_server.config.situation import describe_situation


def table(threshold, own="", profiles=""):
    stages = f"{{A: [{{condition: ctx.budget.remaining > {threshold}, goto: DONE}}, {{escalate: true}}]}}"
    return f"workflows: {{w: {{start: A, terminal: [DONE], stages: {stages}, {own}}}}}\nprofiles: {{{profiles}}}"


@pytest.mark.parametrize(
    ("own", "profiles", "limits"),
    [
        ("", "", (20_000, None)),
        ("limits: {tokens: 7}", "default: {max_cost_micros: 9}", (7, 9)),
        ("profile: free", "free: {max_tokens: null}", (None, None)),
    ],
)
def test_a_situation_has_the_limits_that_a_run_would(write, own, profiles, limits):
    _, context = describe_situation({"stage": "A"}).resolve(review(write(table(5, own, profiles))).settings)
    assert (context.budget.limit, context.budget.cost_limit_micros) == limits


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        (table(500), "reads the budget, and a run has only 20,000 tokens, from profile 'default'"),
        (table(50_000), "compares the budget with 50,000, but a run has only 20,000 tokens, from profile"),
        (table(50_000, "limits: {tokens: 9000}"), "compares the budget with 50,000, but a run has only 9,000 tokens"),
        (table(500, "limits: {tokens: 9000}"), None),
        (table(500, profiles="default: {max_tokens: 9000}"), None),
        (table(50_000, profiles="default: {max_tokens: null}"), None),
    ],
)
def test_a_condition_on_a_budget_that_the_run_may_not_have_is_a_warning(write, config, warning):
    assert [warning in found.cause for found in review(write(config)).warnings] == ([True] if warning else [])
