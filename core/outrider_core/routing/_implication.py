"""Whether one condition can hold only when another does. It misses cases, and never claims a false one."""

import ast
from dataclasses import dataclass

_MAX_TERMS = 16


@dataclass(frozen=True)
class _Term:
    """A test. Where it compares something with constants, `subject` is that something."""

    text: str
    subject: str | None = None
    op: type[ast.cmpop] | None = None
    constants: tuple[object, ...] = ()


class Claim:
    """A condition read as alternatives, each a list of terms that must all hold."""

    def __init__(self, tree: ast.expr) -> None:
        self.always = isinstance(tree, ast.Constant) and bool(tree.value)
        self._alternatives = [[_term(term) for term in _split(option, ast.And)] for option in _split(tree, ast.Or)]

    def implies(self, other: "Claim") -> bool:
        return other.always or all(
            any(_covers(mine, theirs) for theirs in other._alternatives) for mine in self._alternatives
        )


def _covers(held: list[_Term], wanted: list[_Term]) -> bool:
    return all(any(_term_implies(term, goal) for term in held) for goal in wanted)


def _split(node: ast.expr, op: type[ast.boolop]) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, op) and len(node.values) <= _MAX_TERMS:
        return node.values
    return [node]


def _term(node: ast.expr) -> _Term:
    text = ast.dump(node)
    match node:
        case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.List(items) | ast.Tuple(items) | ast.Set(items)]):
            constants = tuple(item.value for item in items if isinstance(item, ast.Constant))
            if len(constants) == len(items):
                return _Term(text, ast.dump(left), ast.Eq, constants)
        case ast.Compare(left=left, ops=[op], comparators=[ast.Constant(value)]):
            return _Term(text, ast.dump(left), type(op), (value,))
    return _Term(text)


def _term_implies(term: _Term, goal: _Term) -> bool:
    if term.text == goal.text:
        return True
    if term.subject is None or term.subject != goal.subject:
        return False
    if goal.op is ast.Eq:
        return term.op is ast.Eq and all(constant in goal.constants for constant in term.constants)
    return all(_within(term.op, constant, goal.op, goal.constants[0]) for constant in term.constants)


def _within(op: type[ast.cmpop] | None, bound: object, goal_op: type[ast.cmpop] | None, goal: object) -> bool:
    if not isinstance(bound, int | float) or not isinstance(goal, int | float):
        return False
    same_bound = bound == goal and (goal_op in (ast.GtE, ast.LtE) or op in (ast.Gt, ast.Lt))
    if goal_op in (ast.Gt, ast.GtE):
        return op in (ast.Gt, ast.GtE, ast.Eq) and (bound > goal or same_bound)
    return goal_op in (ast.Lt, ast.LtE) and op in (ast.Lt, ast.LtE, ast.Eq) and (bound < goal or same_bound)
