import json
import tracemalloc

import pytest

from outrider_core.routing.conditions import ConditionError, compile_expression
from outrider_core.routing.context import BudgetView, Context

PAYLOAD = {"kind": "Hóa đơn", "total": 12.5, "note": None, "lines": [{"n": 1}, {"n": 4}], "tags": {"a": 1, "b": 2}}
TWO_MIB = 2 * 1024 * 1024


def evaluate(text, payload=PAYLOAD, **context):
    return compile_expression(text).evaluate(Context(payload, "READ", **context))


@pytest.mark.parametrize(
    "text",
    [
        "ctx.payload.get('kind').lower().startswith(('hóa', 'x'))",
        "10 < ctx.payload['total'] <= 12.5",
        "ctx.payload['note'] is None and ctx.payload.get('missing') is not True",
        "ctx.payload['lines'][-1]['n'] in {3, 4}",
        "any(line['n'] > 3 for line in ctx.payload['lines'] if line)",
        "all(key < 'c' and value for key, value in ctx.payload['tags'].items())",
        "sum(ctx.payload['tags'].values()) == round(2.6)",
        "{'READ': 1}[ctx.stage] if ctx.payload['kind'][:1] == 'H' else 0",
        "ctx.visits['NEVER'] == 0 == ctx.visits.get('NEVER') and 'NEVER' not in ctx.visits",
        "ctx.budget.limit is None and ctx.budget.remaining > 10_000_000",
        "  ctx.stage == 'READ'  # a comment\nand not ctx.history\n",
    ],
)
def test_a_condition_reads_as_it_does_in_python(text):
    result = evaluate(text)
    assert (bool(result.value), result.error) == (True, "")


def test_a_condition_sees_the_whole_context():
    result = evaluate(
        "[ctx.visits['READ'], ctx.history[-1]['agent'], ctx.labels.get('tier'), ctx.budget.remaining]",
        visits={"READ": 2},
        history=[{"agent": "auditor"}],
        labels={"tier": "gold"},
        budget=BudgetView.of(100, 130, None, 0),
    )
    assert result.value == [2, "auditor", "gold", 0]


@pytest.mark.parametrize(
    ("text", "at", "hint"),
    [
        ("ctx.payload['ok'] == true", "true", "write `True`"),
        ("ctx.payload['a&&'] && 1", "&& 1", "write `and`"),
        ("ctx.payload['a'] = 1", "= 1", "`==`"),
        ("!ctx.payload", "!", "`not`"),
        ("'đơn' == ctx.payload.kind", "kind", "ctx.payload['kind']"),
        ("ctx.paylod['a']", "paylod", "did you mean 'payload'"),
        ("ctx.budget.left > 1", "left", "remaining"),
        ("ctx.budget['spent']", "budget", "by attribute"),
        ("payload['a']", "payload", "write ctx.payload"),
        ("ctx.stage == READ", "READ", "'READ' for text"),
        ("1 and\n  ctx.stage.startsWith('a')", "startsWith", "did you mean 'startswith'"),
        ("ctx.stage is 'READ'", "'READ'", "`==`"),
        ("ctx.payload.get('a', default=1)", "1)", "no named arguments"),
        ("len()", "len", "takes 1 argument"),
        ("2 ** 8", "2", "powers"),
        ("'a' * 999999999", "'a'", "numbers only"),
        ("open('f')", "open", "unknown function"),
        ("ctx.stage.format(1)", "format", "unknown method"),
        ("ctx.payload.__class__", "__class__", "not .__class__"),
        ("(lambda: 1)()", "(lambda", "not allowed"),
        ("f'{ctx}'", "f'", "f-strings"),
        ("[x for x in ctx.history]", "[x", "comprehensions"),
        ("any(any(y for y in x) for x in ctx.history)", "(y for", "generator"),
        ("any(y for x in ctx.history for y in x)", "(y for", "one `for`"),
        ("any(x for x in ctx.history) and x > 1", "x > 1", "unknown name"),
        ("len(ctx.payload", "(ctx", "never closed"),
    ],
)
def test_a_refusal_points_at_the_fault_and_gives_a_hint(text, at, hint):
    with pytest.raises(ConditionError) as refused:
        compile_expression(text)
    assert hint in refused.value.cause
    assert text[refused.value.offset :].startswith(at)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (repr("a" * 3_999), "4,001 characters, and the limit is 4,000"),
        ("not " * 32 + "1", "32 deep"),
        ("-" * 3_999 + "1", "32 deep"),
        ("[" * 1_000 + "]" * 1_000, "32 deep"),
        ("1" + "+1" * 1_999, "32 deep"),
        (" ", "empty"),
    ],
    ids=["long", "nots", "signs", "brackets", "sums", "blank"],
)
def test_a_condition_is_limited_in_length_and_depth(text, cause):
    with pytest.raises(ConditionError, match=cause):
        compile_expression(text)


def test_a_condition_at_the_limits_is_accepted():
    assert evaluate(repr("a" * 3_998)).value
    assert evaluate("not " * 31 + "0").value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ctx.payload['ok']", 'ctx.payload has no key "ok"'),
        ("ctx.payload['lines'][2]", "has 2 items, so no index 2"),
        ("ctx.payload['note'].lower()", "ctx.payload['note'] is None, which has no .lower()"),
        ("ctx.payload['kind'] * 999999999", "arithmetic needs numbers, not a string"),
        ("ctx.payload['kind'] % 1", "arithmetic needs numbers"),
        ("round(1, -999999999)", "at most 308 digits"),
        ("1 / 0", "division by zero"),
    ],
)
def test_a_failure_is_a_result_that_names_its_cause(text, cause):
    assert cause in evaluate(text).error


@pytest.mark.parametrize(
    "text",
    [
        "any(c == 'b' for c in ctx.payload['text'])",
        "any('b' in ctx.payload['text'] for n in ctx.payload['numbers'])",
        "any(-1 in ctx.payload['numbers'] for n in ctx.payload['numbers'])",
        "all(ctx.payload['numbers'] == ctx.payload['numbers'][:] for n in ctx.payload['numbers'])",
        "all(str(ctx.payload['numbers']) for n in ctx.payload['numbers'])",
        "ctx.payload['text'].replace('a', ctx.payload['text'])",
        "ctx.payload['text'].strip(ctx.payload['text'])",
        "str([" + "ctx.payload['text']," * 100 + "])",
        "[" + "ctx.payload['text'].upper()," * 100 + "]",
    ],
    ids=lambda text: text[:50],
)
def test_work_over_a_large_payload_is_bounded(text):
    assert "work limit" in evaluate(text, {"text": "a" * TWO_MIB, "numbers": list(range(50_000))}).error


def test_memory_is_bounded_however_much_text_a_condition_asks_for():
    payload = {"text": "a" * TWO_MIB}
    tracemalloc.start()
    try:
        evaluate("[" + "ctx.payload['text'].upper()," * 140 + "]", payload)
        assert tracemalloc.get_traced_memory()[1] < 80 * 1024 * 1024
    finally:
        tracemalloc.stop()


def test_ordinary_conditions_fit_the_bound_on_the_largest_payload():
    text = {"text": "word " * (TWO_MIB // 5)}
    assert evaluate("len(ctx.payload['text'].split()) > 9 and 'x' not in ctx.payload['text'].lower()", text).value
    lines = {"lines": [{"amount": 1}] * (TWO_MIB // 14)}
    assert evaluate("all(line['amount'] < 2 for line in ctx.payload['lines'])", lines).value


def test_a_set_has_the_same_order_in_every_process():
    assert evaluate("str({'d', 'b', 'a', 'e', 'c'})").value == "{'a', 'b', 'c', 'd', 'e'}"


def test_the_values_seen_are_those_of_each_lookup_and_call_that_ran():
    result = evaluate("len(ctx.payload['lines']) > 5 and ctx.payload['kind']")
    assert result.values == {"ctx.payload['lines']": '[{"n": 1}, {"n": 4}]', "len(ctx.payload['lines'])": "2"}


@pytest.mark.parametrize(
    "value",
    ["é" * 100_000, "\ud800", list(range(100_000)), {str(n): [n] for n in range(9_999)}, 10**5_000, float("inf")],
    ids=["text", "surrogate", "list", "dict", "integer", "infinity"],
)
def test_a_value_seen_is_short_valid_json(value):
    seen = evaluate("ctx.payload['v']", {"v": value}).values["ctx.payload['v']"]
    json.loads(seen.encode(), parse_constant=pytest.fail)
    assert len(seen) < 200
