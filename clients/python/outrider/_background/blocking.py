import contextlib
import inspect
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

sleep = time.sleep
Flag = threading.Event

_SIGNAL_CHECK_SECONDS = 0.1


class Job:
    """A daemon thread, so that a program which never closes its client still exits."""

    def __init__(self, work: Callable[..., None], *arguments: Any) -> None:
        self._error: Exception | None = None
        self._over = threading.Event()
        threading.Thread(target=self._run, args=(work, arguments), daemon=True).start()

    def _run(self, work: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        try:
            work(*arguments)
        except Exception as error:
            self._error = error
        finally:
            self._over.set()

    def cancel(self) -> None:
        """A thread cannot be stopped, so it is only no longer waited for."""
        self._over.set()

    def join(self, timeout: float | None = None) -> None:
        if timeout is None and threading.current_thread() is threading.main_thread():
            # A signal does not always wake this thread, and no other may run its handler.
            while not self._over.wait(_SIGNAL_CHECK_SECONDS):
                pass
        else:
            self._over.wait(timeout)
        if self._error:
            raise self._error


def invoke(handler: Callable[[Any], Any], argument: Any) -> Any:
    if inspect.iscoroutine(result := handler(argument)):
        result.close()
        raise TypeError("Client cannot run an async handler; use AsyncClient, or a plain def")
    return result


@contextlib.contextmanager
def on_sigterm(callback: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # From a thread of its own: a signal handler may interrupt the very holder of the lock that the callback takes.
    previous = signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=callback, daemon=True).start())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
