"""The file's form of any dataclass, derived from its annotations, so that a new setting needs no code here."""

from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass, replace
from decimal import Decimal
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Discriminator, Field, Tag, TypeAdapter, WithJsonSchema
from typing_extensions import TypedDict

from outrider_core.routing.table import Rule, Workflow
from outrider_core.units import Unit
from outrider_server.config import _scalars as scalars

# Beside each key for money in millionths there is one without this ending, for whole units.
_MICROS = "_micros"
Money = Annotated[Decimal, Field(ge=0, le=9_000_000_000, decimal_places=6)]

# These turn up in the paths of pydantic's errors.
WORD_TAG, LIST_TAG, NUMBER_TAG = TAGS = "[word]", "[list]", "[number]"

# Fields that the core requires and a file may leave out. A workflow's name is its key, so it may not be written.
_IMPLIED: dict[type, dict[str, Any]] = {Rule: {"id": ""}, Workflow: {"name": "", "start": "", "terminal": ("DONE",)}}
_UNWRITTEN = {(Workflow, "name")}
_UNIT_SCHEMAS = {
    Unit.SECONDS: [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "pattern": scalars.DURATION_PATTERN}],
    Unit.BYTES: [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": scalars.SIZE_PATTERN}],
}
# Type checkers cannot follow types that are put together at run time.
_annotated: Any = Annotated
_typed_dict: Any = TypedDict
_not_required: Any = NotRequired
_list_of: Any = list
_SEQUENCES: tuple[Any, ...] = (tuple, frozenset)


@cache
def adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(_form(cls))


def keys_of(cls: type) -> list[str]:
    names = [field.name for field in fields(cls) if (cls, field.name) not in _UNWRITTEN]
    return list(dict.fromkeys(key for name in names for key in (name.removesuffix(_MICROS), name)))


def _form(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, type) and is_dataclass(hint):
        return _record(hint)
    if origin is Annotated:
        return _bounded(arguments[0], arguments[1:])
    if origin in (Union, UnionType):
        return _union(arguments)
    if origin is Literal:
        return _annotated[hint, BeforeValidator(scalars.bare)]
    if origin is dict:
        return _annotated[origin[_form(arguments[0]), _form(arguments[1])], BeforeValidator(_mapping)]
    if origin is tuple and arguments[-1] is not ...:
        return _annotated[origin[tuple(map(_form, arguments))], BeforeValidator(_exactly(len(arguments)))]
    if origin in _SEQUENCES:
        items = _list_of[_form(arguments[0])]
        one_or_many = BeforeValidator(_names, json_schema_input_type=items | str)
        return _annotated[items, one_or_many if arguments[0] is str else BeforeValidator(_list), AfterValidator(origin)]
    return _bounded(hint, ())


def _bounded(kind: Any, metadata: tuple[Any, ...]) -> Any:
    unit = next((item for item in metadata if isinstance(item, Unit)), None)
    bounds = [item for item in metadata if item is not unit]
    if (unit or kind) not in scalars.READERS:
        if not metadata:
            raise TypeError(f"a config file has no way to write {kind}")
        return _annotated[_form(kind), *bounds]
    form = _annotated[kind, *bounds, BeforeValidator(scalars.READERS[unit or kind])]
    if kind is Decimal:
        return _annotated[form, WithJsonSchema({"type": "number"})]
    return _annotated[form, WithJsonSchema({"anyOf": _UNIT_SCHEMAS[unit]})] if unit else form


def _union(members: tuple[Any, ...]) -> Any:
    kinds = [member for member in members if member is not NoneType]
    if len(kinds) == 1:
        form = _form(kinds[0])
    elif get_origin(kinds[0]) is Literal and get_origin(kinds[1]) is Annotated:
        either = _annotated[_form(kinds[0]), Tag(WORD_TAG)] | _annotated[_form(kinds[1]), Tag(NUMBER_TAG)]
        form = _annotated[
            either,
            Discriminator(lambda value: NUMBER_TAG if str(scalars.bare(value)).lstrip("-").isdigit() else WORD_TAG),
        ]
    else:
        # A word or a list, told apart by shape, so that a mistake gets one message rather than one for each.
        words, many = sorted(kinds, key=lambda kind: get_origin(kind) in _SEQUENCES)
        either = _annotated[_form(words), Tag(WORD_TAG)] | _annotated[_form(many), Tag(LIST_TAG)]
        form = _annotated[either, Discriminator(lambda value: LIST_TAG if isinstance(value, list) else WORD_TAG)]
    return _annotated[form | None, BeforeValidator(_nullable)] if NoneType in members else form


@cache
def _record(cls: type) -> Any:
    hints, implied, written = get_type_hints(cls, include_extras=True), _IMPLIED.get(cls, {}), keys_of(cls)
    entries = {}
    for field in fields(cls):
        if field.name not in written:
            continue
        form = _form(hints[field.name])
        if isinstance(field.default, int | float | str):
            form = _annotated[form, Field(json_schema_extra={"default": field.default})]
        required = field.default is MISSING and field.default_factory is MISSING and field.name not in implied
        entries[field.name] = form if required else _not_required[form]
        if field.name.endswith(_MICROS):
            entries[field.name.removesuffix(_MICROS)] = _not_required[
                _form(Money | None if field.default is None else Money)
            ]
    record = _typed_dict(cls.__name__, entries)
    record.__pydantic_config__ = ConfigDict(extra="forbid")

    def build(given: dict[str, Any]) -> Any:
        for name in [field.name for field in fields(cls) if field.name.endswith(_MICROS)]:
            if (in_units := name.removesuffix(_MICROS)) in given:
                if name in given:
                    raise ValueError(f"give {in_units} or {name}, not both")
                money = given.pop(in_units)
                given[name] = None if money is None else int(money * 1_000_000)
        built = cls(**implied | given)
        return _complete(built) if isinstance(built, Workflow) else built

    return _annotated[record, BeforeValidator(_mapping), AfterValidator(build)]


def _complete(workflow: Workflow) -> Workflow:
    return replace(workflow, start=workflow.start or next(iter(workflow.stages), ""), stages=numbered(workflow.stages))


def numbered(stages: dict[str, tuple[Rule, ...]]) -> dict[str, tuple[Rule, ...]]:
    """The stages, with an id for each rule that was given none."""
    return {
        stage: tuple(replace(rule, id=rule.id or f"{stage}[{number}]") for number, rule in enumerate(rules, 1))
        for stage, rules in stages.items()
    }


def _nullable(value: Any) -> Any:
    if scalars.is_blank(value):
        # Null lifts a limit or a condition, which a forgotten value must not do.
        raise ValueError("it has no value; give one, write null, or remove the key")
    return None if scalars.bare(value) is None else value


def _mapping(value: Any) -> Any:
    if scalars.bare(value) is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"expected `key: value` entries, not {scalars.describe(value)}")
    return value


def _list(value: Any) -> Any:
    if scalars.bare(value) is None:
        return []
    if not isinstance(value, list):
        raise ValueError(f"expected a list, each item starting with `- `, not {scalars.describe(value)}")
    return value


def _names(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError(f"write several names in brackets, as in [{value[:60]}]")
    return _list(value) if isinstance(value, list) or scalars.bare(value) is None else [value]


def _exactly(count: int) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, list) or len(value) != count:
            raise ValueError(f"expected a list of {count}, such as [from, to]")
        return value

    return check
