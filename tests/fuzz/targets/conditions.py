"""A condition is refused at one of its characters, or else gives what Python gives."""

import ast
import json
import unicodedata
import warnings
from types import SimpleNamespace

from outrider_core.routing._operations import FUNCTIONS, METHODS
from outrider_core.routing.conditions import ConditionError, Expression
from outrider_core.routing.context import BudgetView, Context

PAYLOAD = {"n": 3, "x": -2.5, "s": "Hóa đơn, 发票 \ud83d", "l": [1, 2, 0], "d": {"a": [{"b": None}], "": True}}
CONTEXT = Context(PAYLOAD, "READ", {"READ": 2}, [{"agent": "ocr"}], BudgetView.of(900, 100, None, 0), {"team": "a"})

SEEDS = [
    b"ctx.payload.get('s', '').lower().startswith(('h', 'x')) and ctx.budget.remaining > 500",
    b"1 < ctx.visits['READ'] <= 3 or not ctx.labels['team'] in {'a', 'b'}",
    b"any(k == 'a' and len(v) > 0 for k, v in ctx.payload['d'].items() if k)",
    b"round(sum(ctx.payload['l']) / 7 % 2 - abs(ctx.payload['x']) * 1e3 // 2, 1) != max(1, int('2'))",
    b"ctx.payload['s'][::-1].replace('a', 'bb').split(',', 1) if ctx.stage is not None else [{'k': (1,)}]",
    "ctx.history[-1]['agent'] == 'kế_toán'  # 注\n and True".encode(),
]
WORDS = [
    *(f"{name}(".encode() for name in FUNCTIONS),
    *(f".{name}(".encode() for name in METHODS),
    *(f"ctx.payload[{key!r}]".encode() for key in PAYLOAD),
    *b" for v in | if | else | not | in | is |None|lambda:|**|:=|*9999999999|1e999|\\ud800|\r|\n|\f|'|(|)|[|]".split(
        b"|"
    ),
]


def check(data):
    text = data.decode(errors="surrogateescape")
    try:
        expression = Expression(text)
    except ConditionError as error:
        refusal = error
    else:
        return _check_results(expression, text)
    assert 0 <= refusal.offset <= len(text)
    assert refusal.cause.encode()
    return None


def _check_results(expression, text):
    result, items = expression.evaluate(CONTEXT), expression.evaluate_items(CONTEXT)
    for outcome in (result, items):
        # These go into protobuf strings.
        "".join([outcome.error, *outcome.values, *outcome.values.values()]).encode()
        for shown in outcome.values.values():
            json.loads(shown)
    json.dumps(items.value, allow_nan=False)
    if not result.error and (expected := _by_python(text.strip())) is not NotImplemented:
        assert repr(result.value) == repr(expected)


def _by_python(code):
    """Only for what has compiled and run within its allowance, so `eval` sees nothing but the language's subset."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(f"({code}\n)", mode="eval")
        # A set keeps its written order here, and visits print as a plain mapping.
        if any(isinstance(node, ast.Set) or getattr(node, "attr", "") == "visits" for node in ast.walk(tree)):
            return NotImplemented
        if "__debug__" in unicodedata.normalize("NFKC", code):  # an ordinary name here
            return NotImplemented
        names = {name: getattr(CONTEXT, name) for name in ("payload", "stage", "history", "budget", "labels")}
        functions = {name: function for name, (function, _) in FUNCTIONS.items()}
        return eval(compile(tree, "condition", "eval"), {"__builtins__": functions, "ctx": SimpleNamespace(**names)})
