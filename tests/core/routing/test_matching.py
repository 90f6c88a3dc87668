import pytest

from outrider_core.routing.matching import Choice, Context, Tried, choose
from outrider_core.routing.table import Rule, Workflow

BIG = Rule("big", "ctx.payload['n'] > 10", target="auditor")
REST = Rule("rest", target="bookkeeper")


def choice(payload, *rules):
    return choose(Workflow("w", "A", ("DONE",), {"A": rules}), Context(payload, "A"))


def each(expression):
    return Rule("each", target="reader", for_each=expression, into="read", next=("DONE",))


def test_the_first_matching_rule_wins():
    assert choice({"n": 11}, BIG, REST).rule is BIG


def test_a_choice_records_each_rule_tried_and_what_it_saw():
    assert choice({"n": 3}, BIG, REST).tried == (
        Tried("big", "ctx.payload['n'] > 10", False, {"ctx.payload['n']": "3"}, ""),
        Tried("rest", "", True, {}, ""),
    )


def test_no_match_is_not_an_error():
    made = choice({"n": 3}, BIG)
    assert (made.rule, made.error) == (None, None)
    assert choice({}) == Choice(None, None, (), None)


def test_a_failing_condition_ends_the_choice_rather_than_falling_through():
    made = choice({"n": None}, BIG, REST)
    assert made.rule is None
    assert made.error.startswith("the condition of rule big failed")
    assert [tried.values for tried in made.tried] == [{"ctx.payload['n']": "null"}]


def test_a_stored_condition_that_does_not_compile_is_an_error_too():
    assert "write `and`" in choice({}, Rule("old", "1 && 2", goto="DONE")).error


def test_for_each_gives_a_copy_of_the_items():
    payload = {"pages": [{"n": 1}, {"n": 2}]}
    items = choice(payload, each("ctx.payload['pages']")).items
    assert items == payload["pages"]
    assert items[0] is not payload["pages"][0]
    assert choice({"pages": []}, each("ctx.payload['pages']")).items == []
    assert choice({"a": 1}, each("ctx.payload.items()")).items == [["a", 1]]


@pytest.mark.parametrize("expression", ["'abc'", "ctx.payload", "None", "[{1}]", "[float('nan')]"])
def test_for_each_must_give_a_list_of_json(expression):
    made = choice({}, each(expression))
    assert made.rule is None
    assert made.error.startswith("the for_each of rule each failed")
