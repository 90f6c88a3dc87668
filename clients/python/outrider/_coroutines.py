"""Logic that both clients need is written once, as a coroutine. If nothing in it suspends, it needs no event loop."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from typing import ParamSpec, TypeVar

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def run(work: Awaitable[Result]) -> Result:
    try:
        work.__await__().send(None)
    except StopIteration as done:
        result: Result = done.value
        return result
    raise RuntimeError("a blocking call tried to wait on an event loop")


def awaitable(function: Callable[Arguments, Result]) -> Callable[Arguments, Awaitable[Result]]:
    async def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return function(*arguments, **named)

    return call


async def as_async(items: Iterable[Result]) -> AsyncGenerator[Result, None]:
    for item in items:
        yield item


def iterate(items: AsyncGenerator[Result, None]) -> Generator[Result, None, None]:
    try:
        while True:
            yield run(anext(items))
    except StopAsyncIteration:
        return
    finally:
        run(items.aclose())
