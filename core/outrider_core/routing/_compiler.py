"""From a condition's syntax tree to closures. Whatever is not named here is refused."""

import ast
from dataclasses import fields
from operator import attrgetter

from outrider_core.routing import _closures as closures
from outrider_core.routing._closures import Part
from outrider_core.routing._evaluation import Set
from outrider_core.routing._operations import (
    ARITHMETIC,
    COMPARISONS,
    FUNCTIONS,
    MAX_INTEGER_BITS,
    METHODS,
    SIGNS,
    Callee,
    number,
)
from outrider_core.routing._preview import clip
from outrider_core.routing._syntax import MAX_DEPTH, ConditionError, Source, suggestion
from outrider_core.routing.context import BudgetView

_CONTEXT: dict[str, Part] = {
    "payload": attrgetter("context.payload"),
    "stage": attrgetter("context.stage"),
    "visits": attrgetter("visits"),
    "history": attrgetter("history"),
    "labels": attrgetter("labels"),
}
_CONTEXT_NAMES = (*_CONTEXT, "budget")
_BUDGET_NAMES = tuple(field.name for field in fields(BudgetView))
_FOREIGN_CONSTANTS = {"true": "True", "false": "False", "null": "None", "none": "None", "nil": "None"}
_ONE_GENERATOR = "a generator goes only inside any() or all(), has one `for`, and holds no other generator"
_REFUSALS: dict[type[ast.AST], str] = {
    ast.Pow: "powers are not allowed",
    ast.BitAnd: "write `and`, not `&`",
    ast.BitOr: "write `or`, not `|`",
    ast.Invert: "write `not`, not `~`",
    ast.GeneratorExp: _ONE_GENERATOR,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp), "comprehensions are not allowed; use any() or all()"),
    ast.JoinedStr: "f-strings are not allowed",
    ast.NamedExpr: "compare with `==`, not `:=`",
}

# The work of each construct on one pass of a generator, beside what it pays for the size of its values.
_PRICES: dict[type[ast.expr], int] = {
    ast.Constant: 0,
    ast.Attribute: 2,
    ast.UnaryOp: 2,
    ast.BinOp: 5,
    ast.Call: 8,
    ast.List: 3,
    ast.Tuple: 3,
    ast.Dict: 6,
    ast.Set: 10,
}
_LOOPING, _COMPARING, _SEARCHING, _SLICING, _FILTERING, _UNPACKING = 2, 1, 4, 7, 3, 3


class Compiler:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._depth = 0
        self._work = 0
        # The loop variables, while inside a generator.
        self._variables: tuple[str, ...] = ()
        self._in_generator = False

    def compile(self, node: ast.expr, *, record: bool = True) -> Part:
        self._depth += 1
        self._work += _PRICES.get(type(node), 1)
        if self._depth > MAX_DEPTH:
            raise self._source.refuse(node, f"it is nested more than {MAX_DEPTH} deep")
        part = self._build(node)
        self._depth -= 1
        # Values inside a loop are not recorded, since its last pass alone would not explain the result.
        if record and not self._variables and isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            return closures.recorded(part, self._label(node))
        return part

    def _build(self, node: ast.expr) -> Part:
        match node:
            case ast.Constant(value=int() as whole) if whole.bit_length() > MAX_INTEGER_BITS:
                raise self._source.refuse(node, f"an integer may have at most {MAX_INTEGER_BITS} bits")
            case ast.Constant(value=None | int() | float() | str() as value):
                return lambda run: value
            case ast.Name():
                return self._name(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
            case ast.Compare():
                return self._comparison(node)
            case ast.List() | ast.Tuple() | ast.Set() | ast.Dict():
                return self._collection(node)
            case ast.BoolOp(op=op, values=values):
                return closures.short_circuit(self._each(values), stop_on=isinstance(op, ast.Or))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                negated = self.compile(operand)
                return lambda run: not negated(run)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in SIGNS:
                sign, signed = SIGNS[type(op)], self.compile(operand)
                return lambda run: sign(number(signed(run)))
            case ast.BinOp(op=op, left=left, right=right) if type(op) in ARITHMETIC:
                return closures.arithmetic(ARITHMETIC[type(op)], self._operand(left), self._operand(right))
            case ast.IfExp():
                test, then, otherwise = self._each([node.test, node.body, node.orelse])
                return lambda run: then(run) if test(run) else otherwise(run)
        raise self._unsupported(node)

    def _each(self, nodes: list[ast.expr]) -> list[Part]:
        return [self.compile(node) for node in nodes]

    def _label(self, node: ast.expr) -> str:
        return clip(self._source.text_of(node))

    def _unsupported(self, node: ast.expr) -> ConditionError:
        kind = type(node.op if isinstance(node, ast.BinOp | ast.UnaryOp) else node)
        return self._source.refuse(node, _REFUSALS.get(kind, f"`{self._label(node)}` is not allowed in a condition"))

    def _operand(self, node: ast.expr) -> Part:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text or isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            raise self._source.refuse(node, "arithmetic is for numbers only")
        return self.compile(node)

    def _name(self, node: ast.Name) -> Part:
        name = node.id
        if name in self._variables:
            return lambda run: run.variables[name]
        if name == "ctx":
            raise self._source.refuse(node, f"ctx is read by attribute: {', '.join(_CONTEXT_NAMES)}")
        if constant := _FOREIGN_CONSTANTS.get(name.lower()):
            raise self._source.refuse(node, f"write `{constant}`, not `{name}`")
        hint = f"write ctx.{name}" if name in _CONTEXT_NAMES else f"write ctx.payload[{name!r}], or {name!r} for text"
        close = suggestion(name, ["ctx", *self._variables])
        raise self._source.refuse(node, f"unknown name {name!r}{close or '; ' + hint}")

    def _attribute(self, node: ast.Attribute) -> Part:
        name = node.attr
        match node.value:
            case ast.Name(id="ctx"):
                if name in _CONTEXT:
                    return _CONTEXT[name]
                if name == "budget":
                    raise self._source.refuse(node, f"ctx.budget is read by attribute: {', '.join(_BUDGET_NAMES)}")
                raise self._unknown(node, f"ctx has no {name!r}", name, _CONTEXT_NAMES)
            case ast.Attribute(value=ast.Name(id="ctx"), attr="budget"):
                if name in _BUDGET_NAMES:
                    return attrgetter(f"context.budget.{name}")
                raise self._unknown(node, f"ctx.budget has no {name!r}", name, _BUDGET_NAMES)
        self.compile(node.value)
        owner = self._label(node.value)
        if name == "length":
            raise self._source.refuse(node, f"write len({owner})")
        hint = f"{owner}.{name}(...) for the method, or " if name in METHODS else ""
        raise self._source.refuse(node, f"write {hint}{owner}[{name!r}] or {owner}.get({name!r}), not .{name}")

    def _unknown(self, node: ast.expr, cause: str, name: str, known: tuple[str, ...]) -> ConditionError:
        return self._source.refuse(node, cause + (suggestion(name, known) or f"; there are {', '.join(known)}"))

    def _subscript(self, node: ast.Subscript) -> Part:
        whole, label = self.compile(node.value, record=False), self._label(node.value)
        if isinstance(key := node.slice, ast.Slice):
            self._work += _SLICING
            bounds = [bound or ast.Constant(None) for bound in (key.lower, key.upper, key.step)]
            return closures.sliced(whole, self._each(bounds), label)
        return closures.index(whole, self._key(key), label)

    def _key(self, node: ast.expr) -> Part:
        part = self.compile(node)
        return part if isinstance(node, ast.Constant) else closures.hashed(part)

    def _collection(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> Part:
        if isinstance(node, ast.Dict):
            keys = [self._key(key) for key in node.keys if key is not None]
            if len(keys) < len(node.values):
                raise self._source.refuse(node, "`**` is not allowed in a condition")
            pairs = list(zip(keys, self._each(node.values), strict=True))
            return lambda run: {key(run): value(run) for key, value in pairs}
        if isinstance(node, ast.Set):
            members = [self._key(member) for member in node.elts]
            return lambda run: Set([member(run) for member in members])
        items = self._each(node.elts)
        build = list if isinstance(node, ast.List) else tuple
        return lambda run: build([item(run) for item in items])

    def _comparison(self, node: ast.Compare) -> Part:
        first = self.compile(node.left)
        links = []
        for op, right in zip(node.ops, node.comparators, strict=True):
            self._work += _SEARCHING if isinstance(op, ast.In | ast.NotIn) else _COMPARING
            links.append((COMPARISONS[type(op)], self.compile(right)))
            is_singleton = isinstance(right, ast.Constant) and isinstance(right.value, bool | None)
            if isinstance(op, ast.Is | ast.IsNot) and not is_singleton:
                raise self._source.refuse(right, "`is` takes None, True or False; compare other values with `==`")
        return closures.comparison(first, links)

    def _call(self, node: ast.Call) -> Part:
        match node.func:
            case ast.Name(id=name) if name not in self._variables:
                if name not in FUNCTIONS:
                    raise self._unknown(node, f"unknown function {name!r}", name, tuple(FUNCTIONS))
                self._check_arguments(node, name, FUNCTIONS[name][1])
                if name in ("any", "all") and isinstance(node.args[0], ast.GeneratorExp):
                    decide, results = FUNCTIONS[name][0], self._generator(node.args[0])
                    return lambda run: decide(results(run))
                return closures.function_call(name, self._each(node.args))
            case ast.Attribute(value=owner, attr=name):
                receiver = self.compile(owner, record=False)
                if name in ("contains", "includes"):
                    raise self._source.refuse(node.func, f"write `item in {self._label(owner)}`")
                if name not in METHODS:
                    raise self._unknown(node.func, f"unknown method {name!r}", name, tuple(METHODS))
                self._check_arguments(node, name, METHODS[name][1])
                return closures.method_call(receiver, name, self._each(node.args), self._label(owner))
        raise self._unsupported(node)

    def _check_arguments(self, node: ast.Call, name: str, callee: Callee) -> None:
        if node.keywords:
            raise self._source.refuse(node.keywords[0].value, f"{name}() takes no named arguments in a condition")
        if not callee.fewest <= len(node.args) <= callee.most:
            count = str(callee.most) if callee.fewest == callee.most else f"{callee.fewest} to {callee.most}"
            plural = "" if count == "1" else "s"
            raise self._source.refuse(node.func, f"{name}() takes {count} argument{plural}, not {len(node.args)}")

    def _generator(self, node: ast.GeneratorExp) -> Part:
        loop = node.generators[0]
        if self._in_generator or len(node.generators) > 1 or loop.is_async:
            raise self._source.refuse(node, _ONE_GENERATOR)
        targets = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
        names = tuple(target.id for target in targets if isinstance(target, ast.Name) and target.id != "ctx")
        if not names or len(names) < len(targets):
            raise self._source.refuse(loop.target, "after `for` come plain names, other than ctx")
        self._in_generator = True
        source = self.compile(loop.iter)
        self._variables, work_before = names, self._work
        element, filters = self.compile(node.elt), self._each(loop.ifs)
        self._variables, self._in_generator = (), False
        bound = names if isinstance(loop.target, ast.Tuple) else names[0]
        unpacking = 0 if isinstance(bound, str) else _UNPACKING + len(names)
        work = _LOOPING + unpacking + _FILTERING * len(filters) + self._work - work_before
        return closures.generator(source, bound, filters, element, work)
