import unicodedata

import pytest

from outrider_core.routing.checks import find_errors
from outrider_core.routing.lints import find_warnings
from outrider_core.routing.table import Rule, Workflow

FINISH = {"goto": "DONE"}


def workflow(**stages):
    rules = {
        stage: tuple(Rule(**{"id": f"{stage}[{n}]", **rule}) for n, rule in enumerate(listed, 1))
        for stage, listed in stages.items()
    }
    return Workflow("w", "A", ("DONE",), rules)


def errors(**stages):
    return "\n".join(finding.cause for finding in find_errors(workflow(**stages)))


def warnings(**stages):
    assert not errors(**stages)
    return "\n".join(finding.cause for finding in find_warnings(workflow(**stages)))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({}, "exactly one of target, parallel, goto, escalate and approval; this has none"),
        ({"target": "a", "goto": "DONE"}, "this has target and goto"),
        ({"goto": "DONE", "next": ("DONE",)}, "next does not go with goto"),
        ({"parallel": ("a", "b")}, "exactly one next"),
        ({"parallel": ("a", "a"), "next": ("DONE",)}, "an agent twice"),
        ({"target": "a", "for_each": "[]", "next": ("DONE",)}, "needs into"),
        ({"target": "a", "for_each": "[]", "into": "x", "next": ("A", "DONE")}, "exactly one next"),
        ({"target": "a", "for_each": "pages", "into": "x", "next": ("DONE",)}, "bad for_each"),
        ({"target": "a", "into": "x"}, "only with for_each"),
        ({"goto": "done"}, "undefined stage 'done'; did you mean 'DONE'?"),
        ({"goto": "A"}, "stage 'A' has no way to a terminal stage"),
    ],
)
def test_a_rule_that_cannot_run_is_an_error(rule, cause):
    assert cause in errors(A=[rule])


def test_ids_are_unique_in_a_workflow():
    assert "two rules have the id 'x'" in errors(A=[{"id": "x", "goto": "B"}], B=[{"id": "x", **FINISH}])


def test_an_exit_behind_a_catch_all_is_no_exit():
    assert "dead end" in errors(A=[{"goto": "B"}], B=[{"goto": "A"}, FINISH])


def test_a_stage_that_only_escalates_is_not_a_dead_end():
    assert not warnings(A=[{"condition": "ctx.payload", "goto": "B"}, FINISH], B=[{"escalate": True}])
    assert "every task escalates" in warnings(A=[{"escalate": True}])


def test_an_unreachable_stage_is_a_warning_unless_a_worker_may_name_it():
    assert "'B' is unreachable" in warnings(A=[FINISH], B=[FINISH])
    assert warnings(A=[{"target": "a"}], B=[FINISH]) == "rule A[1] has no next, so a chooses the route"


@pytest.mark.parametrize(
    ("earlier", "later", "shadowed"),
    [
        (None, "x", True),
        ("x == 'a'", 'x  ==  "a"', True),
        ("x", "x and ctx.labels", True),
        ("x or ctx.labels", "x", True),
        ("x in ['a', 'b']", "x == 'b'", True),
        ("x > 10", "x > 100", True),
        ("x >= 10", "x > 10", True),
        ("x < 10", "x == 3", True),
        ("x > 100", "x > 10", False),
        ("x > 10", "x >= 10", False),
        ("x > 10", "x < 100", False),
        ("x and ctx.labels", "x", False),
        ("x == 'a'", "x in ['a', 'b']", False),
    ],
)
def test_a_rule_is_shadowed_when_an_earlier_one_takes_all_it_would(earlier, later, shadowed):
    def rule(text):
        return {"condition": text and text.replace("x", "ctx.payload['v']", 1), **FINISH}

    assert ("A[2] is shadowed: A[1]" in warnings(A=[rule(earlier), rule(later)])) is shadowed


def test_a_cycle_that_no_count_ends_is_named():
    found = warnings(A=[{"goto": "B"}], B=[{"goto": "C"}], C=[{"condition": "ctx.payload", **FINISH}, {"goto": "A"}])
    assert "unbounded cycle A -> B -> C -> A" in found


def test_a_count_bounds_a_cycle_from_either_side():
    assert not warnings(A=[{"condition": "ctx.visits['A'] < 3", "goto": "A"}, FINISH])
    assert not warnings(A=[{"condition": "ctx.visits['A'] >= 3", **FINISH}, {"goto": "A"}])


def test_a_count_that_only_picks_an_agent_bounds_nothing():
    cheap = {"condition": "ctx.budget.remaining < 9", "target": "cheap", "next": ("A", "DONE")}
    assert "unbounded cycle A -> A" in warnings(A=[cheap, {"target": "dear", "next": ("A", "DONE")}])


def test_visits_to_a_misspelt_stage_are_a_warning():
    rules = [{"condition": "ctx.visits['REED'] < 3", "goto": "READ"}, FINISH]
    assert "did you mean 'READ'?" in warnings(A=[{"goto": "READ"}], READ=rules)


def test_decomposed_accents_are_a_warning():
    condition = unicodedata.normalize("NFD", "ctx.payload['kind'] == 'hóa đơn'")
    assert "NFC" in warnings(A=[{"condition": condition, **FINISH}, FINISH])


def test_a_long_chain_of_stages_is_checked_without_recursion():
    chain = {f"S{n}": [{"goto": f"S{n + 1}"}] for n in range(2_000)}
    assert not warnings(A=[{"goto": "S0"}], **chain, S2000=[FINISH])
