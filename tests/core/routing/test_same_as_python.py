"""Random conditions give what Python gives, and fail where Python fails."""

import warnings
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from outrider_core.routing.conditions import ConditionError, compile_expression
from outrider_core.routing.context import Context

words = st.sampled_from(["", "a", "b", "A b", " 12 ", "ß", "a,b\nc"])
numbers = st.integers(-3, 20) | st.sampled_from([0.5, -2.5, 1e3]) | st.booleans()
payloads = st.fixed_dictionaries(
    {
        "n": numbers,
        "s": words,
        "l": st.lists(numbers, max_size=3),
        "d": st.dictionaries(words, numbers, max_size=3),
        "x": st.none() | numbers | words | st.lists(words, max_size=2),
    }
)

# Each kind of expression, as templates whose holes name other kinds: Number, String, List, Dict or Anything.
LEAVES = {
    "N": ["ctx.payload['n']", "0", "2", "-1", "2.5", "True"],
    "S": ["ctx.payload['s']", "ctx.stage", "'a'", "''", "' '"],
    "L": ["ctx.payload['l']", "[]", "[1, 2]"],
    "D": ["ctx.payload['d']", "ctx.payload", "{}"],
    "A": ["ctx.payload['x']", "None"],
}
TEMPLATES = {
    "N": [f"(@N {operator} @N)" for operator in ("+", "-", "*", "/", "//", "%")]
    + ["(-@N)", "abs(@N)", "round(@N)", "round(@N, 1)", "int(@A)", "float(@A)", "len(@A)", "sum(@L)"]
    + ["@S.count(@S)", "@S.find(@S)", "@L.count(@A)"],
    "S": [f"@S.{name}()" for name in ("lower", "upper", "casefold", "title", "strip", "lstrip", "rstrip")]
    + ["str(@A)", "@S.strip(@S)", "@S.replace(@S, @S)", "@S.removeprefix(@S)", "@S[1:]", "@S[::-1]"],
    "L": ["[@A, @A]", "[@N, @N]", "@L[:@N]", "@S.split()", "@S.split(@S, 1)", "@S.splitlines()"],
    "D": ["{@S: @A}", "{@S: @N, @S: @N}"],
    "A": [f"(@A {operator} @A)" for operator in ("==", "!=", "<", "<=", ">", ">=", "in", "not in", "and", "or")]
    + ["@N", "@S", "@L", "@D", "(@N < @N <= @N)", "(not @A)", "(@A is None)", "(@A is not False)", "bool(@A)"]
    + ["(@A if @A else @A)", "(@A, @A)", "(@A in {@A, @S})", "(@S in @D.keys())", "(@N in @D.values())"]
    + ["@L[@N]", "@D[@S]", "@D.get(@A)", "@D.get(@S, @A)", "min(@L)", "max(@A, @A)", "any(@A)", "all(@L)"]
    + ["@S.startswith(@A)", "@S.endswith((@S, @S))", "@S.isdigit()"]
    + ["any(v > @N for v in @L)", "all(v for v in @A if v != @A)", "any(k == @S or v for k, v in @D.items())"],
}


@st.composite
def expressions(draw, kind="A", depth=3):
    template = draw(st.sampled_from(TEMPLATES[kind] + LEAVES[kind] if depth else LEAVES[kind]))
    first, *holes = template.split("@")
    return first + "".join(draw(expressions(hole[0], depth - 1)) + hole[1:] for hole in holes)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(expressions(), payloads)
def test_a_condition_gives_what_python_gives(text, payload):
    try:
        result = compile_expression(text).evaluate(Context(payload, "READ"))
    except ConditionError as error:
        refusal = error.cause
    else:
        refusal = ""
    assert refusal in ("", "a generator goes only inside any() or all(), has one `for`, and holds no other generator")
    if refusal:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = eval(text, {"ctx": SimpleNamespace(payload=payload, stage="READ")})
    except (ArithmeticError, LookupError, TypeError, ValueError):
        assert result.error
    else:
        assert (repr(result.value), result.error) == (repr(expected), "")


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"()[]{}.,:'\"\\\n\r\t\f\0#=*1aé中 \ud800", "ctx", ".payload", " for ", " in ", "any"]))
)
def test_any_text_is_compiled_or_refused_at_one_of_its_characters(pieces):
    text = "".join(pieces)
    try:
        compile_expression(text).evaluate(Context({}, "READ"))
    except ConditionError as error:
        offset = error.offset
    else:
        offset = 0
    assert 0 <= offset <= len(text)
