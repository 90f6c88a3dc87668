"""The command as a child process. It shares this one's terminal and process group, as it would without Outrider."""

import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_FROM_KEYS = {signal.SIGINT, signal.SIGQUIT}
_KILL_AFTER_SECONDS = 3.0


def hold_signals() -> None:
    """Keeps them for `Child` to pass on. Threads inherit that, so call it before any has started."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)


class Child:
    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        # Python ignores these two, which a child would inherit.
        usual = (signal.SIGPIPE, signal.SIGXFSZ)
        self.pid = os.posix_spawnp(command[0], list(command), env, setsigmask=(), setsigdef=usual)
        self._process = psutil.Process(self.pid)
        threading.Thread(target=self._pass_signals_on, daemon=True).start()

    def _pass_signals_on(self) -> None:
        while True:
            if number := _next_signal():
                with suppress(psutil.Error):
                    self._process.send_signal(number)

    def wait(self) -> int:
        """Its exit status, as a shell gives it."""
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return status if status >= 0 else 128 - status

    def end(self) -> None:
        """Ends it and all that it has started."""
        with suppress(psutil.Error):
            family = [self._process, *self._process.children(recursive=True)]
            for number in (signal.SIGTERM, signal.SIGKILL):
                for process in family:
                    with suppress(psutil.Error):
                        process.send_signal(number)
                _wait_until_gone(family)


def _wait_until_gone(family: Sequence[psutil.Process]) -> None:
    """It reaps nothing, since `wait` needs the child's status."""
    for _ in range(int(_KILL_AFTER_SECONDS / 0.05)):
        if not any(map(_is_alive, family)):
            return
        time.sleep(0.05)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _next_signal() -> int:
    """0 for one from the terminal's keys, which the child has had too."""
    if hasattr(signal, "sigwaitinfo"):
        sent = signal.sigwaitinfo(_PASSED_ON)
        return 0 if sent.si_signo in _FROM_KEYS and not sent.si_pid else sent.si_signo
    number = signal.sigwait(_PASSED_ON)  # macOS does not say who sent it
    return 0 if number in _FROM_KEYS and os.isatty(0) else number
