import asyncio
import contextlib
import contextvars
import inspect
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any

sleep = asyncio.sleep


class Flag:
    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.set, self.clear, self.is_set = self._event.set, self._event.clear, self._event.is_set

    async def wait(self, timeout: float | None = None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()
        return self._event.is_set()


class Job:
    def __init__(self, work: Callable[..., Coroutine[Any, Any, None]], *arguments: Any) -> None:
        self._task = asyncio.create_task(work(*arguments))

    def cancel(self) -> None:
        self._task.cancel()

    async def join(self, timeout: float | None = None) -> None:
        """Raises what the work raised, except its cancellation."""
        await asyncio.wait([self._task], timeout=timeout)
        if self._task.done() and not self._task.cancelled():
            self._task.result()


async def invoke(handler: Callable[[Any], Any], argument: Any) -> Any:
    """A plain function runs in a thread, where it cannot hold up the renewal of leases."""
    result = handler(argument) if inspect.iscoroutinefunction(handler) else await _in_thread(handler, argument)
    return await result if inspect.isawaitable(result) else result


async def _in_thread(handler: Callable[[Any], Any], argument: Any) -> Any:
    """Not the loop's own pool, whose few threads would cap a worker's concurrency and hold up the program's exit."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(handler(argument))
            except StopIteration as error:  # a future cannot carry it
                outcome.set_exception(RuntimeError(f"the handler raised {error!r}"))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


@contextlib.contextmanager
def on_sigterm(callback: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    loop = asyncio.get_running_loop()
    previous = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(callback))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
