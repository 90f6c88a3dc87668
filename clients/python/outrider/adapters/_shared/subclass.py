from collections.abc import Callable
from typing import Any, TypeVar

Guarded = TypeVar("Guarded")


def unguarded_class(instance: object) -> Any:
    return getattr(type(instance), "__unguarded__", type(instance))


def overriding(instance: Guarded, **methods: Callable[..., Any]) -> Guarded:
    """Gives `instance` a subclass of its own. It passes the framework's type checks, and its copies stay guarded.

    Guarding it again replaces the first guard.
    """
    base = unguarded_class(instance)
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__unguarded__": base}
    object.__setattr__(instance, "__class__", type(base)(base.__name__, (base,), {**names, **methods}))
    return instance
