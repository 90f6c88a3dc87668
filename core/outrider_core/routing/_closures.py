"""What each construct of a condition does. A part is built once, and then called with each evaluation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from outrider_core.routing._evaluation import Evaluation, EvaluationError, kind_of, text_work
from outrider_core.routing._operations import FUNCTIONS, METHODS, SPLITTERS, Comparison, number
from outrider_core.routing._preview import preview

Part = Callable[[Evaluation], Any]


def recorded(part: Part, label: str) -> Part:
    def evaluate(run: Evaluation) -> Any:
        value = run.seen[label] = part(run)
        return value

    return evaluate


def short_circuit(parts: Sequence[Part], stop_on: bool) -> Part:
    def evaluate(run: Evaluation) -> Any:
        for part in parts:
            if bool(value := part(run)) is stop_on:
                break
        return value

    return evaluate


def comparison(first: Part, links: Sequence[tuple[Comparison, Part]]) -> Part:
    def evaluate(run: Evaluation) -> bool:
        left = first(run)
        for compare, part in links:
            right = part(run)
            if not compare(run, left, right):
                return False
            left = right
        return True

    return evaluate


def arithmetic(operate: Callable[[Any, Any], Any], left: Part, right: Part) -> Part:
    return lambda run: operate(number(left(run)), number(right(run)))


def hashed(part: Part) -> Part:
    def evaluate(run: Evaluation) -> Any:
        value = part(run)
        run.spend_on(value)
        return value

    return evaluate


def index(whole: Part, key: Part, label: str) -> Part:
    def evaluate(run: Evaluation) -> Any:
        container, wanted = whole(run), key(run)
        try:
            return container[wanted]
        except KeyError:
            raise EvaluationError(f"{label} has no key {preview(wanted)}; .get() allows a missing key") from None
        except IndexError:
            raise EvaluationError(f"{label} has {len(container)} items, so no index {preview(wanted)}") from None
        except TypeError:
            raise EvaluationError(f"{label} is {kind_of(container)}, which has no item {preview(wanted)}") from None

    return evaluate


def sliced(whole: Part, bounds: Sequence[Part], label: str) -> Part:
    def evaluate(run: Evaluation) -> Any:
        container = whole(run)
        if not isinstance(container, str | list | tuple):
            raise EvaluationError(f"{label} is {kind_of(container)}, which cannot be sliced")
        piece = container[slice(*(bound(run) for bound in bounds))]
        run.spend(text_work(piece) if isinstance(piece, str) else len(piece))
        return piece

    return evaluate


def function_call(name: str, arguments: Sequence[Part]) -> Part:
    function, callee = FUNCTIONS[name]

    def evaluate(run: Evaluation) -> Any:
        values = [argument(run) for argument in arguments]
        callee.pay(run, *values)
        return function(*values)

    return evaluate


def method_call(receiver: Part, name: str, arguments: Sequence[Part], label: str) -> Part:
    owners, callee = METHODS[name]
    splits = name in SPLITTERS

    def evaluate(run: Evaluation) -> Any:
        owner = receiver(run)
        if not isinstance(owner, owners):
            raise EvaluationError(f"{label} is {kind_of(owner)}, which has no .{name}()")
        values = [argument(run) for argument in arguments]
        callee.pay(run, owner, *values)
        result = getattr(owner, name)(*values)
        if splits:
            run.spend(len(result))
        return result

    return evaluate


def generator(source: Part, names: str | Sequence[str], filters: Sequence[Part], element: Part, work: int) -> Part:
    def results(run: Evaluation, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            run.spend(work)
            if isinstance(names, str):
                run.variables[names] = item
            elif len(item) == len(names):
                run.variables.update(zip(names, item, strict=True))
            else:
                raise EvaluationError(f"cannot unpack {len(item)} values into {', '.join(names)}")
            if not filters or all(test(run) for test in filters):
                yield element(run)

    return lambda run: results(run, source(run))
