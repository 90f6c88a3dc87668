"""Reloading a file on SIGHUP or when it changes: whole, or not at all."""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Generic, TypeVar

from outrider_server.config import ConfigError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5

Content = TypeVar("Content")


class Reloader(Generic[Content]):
    def __init__(self, path: Path, load: Callable[[Path], Content], what: str) -> None:
        self.what = what
        self.failures = 0
        self._load = load
        self._path = path
        self._loaded = self._stamp()
        self._asked = asyncio.Event()

    def ask(self) -> None:
        self._asked.set()

    async def run(self, apply: Callable[[Content], None]) -> None:
        seen = self._loaded
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), POLL_SECONDS)
            # A file is read only once it has stopped changing, since half of one can be a valid config.
            earlier, seen = seen, self._stamp()
            if self._asked.is_set() or self._loaded != seen == earlier:
                self._asked.clear()
                self._loaded = seen
                await self._reload(apply)

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    async def _reload(self, apply: Callable[[Content], None]) -> None:
        # Parsing YAML can take seconds, which a thread would take from every caller.
        parser = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _exit_with_parent)
        try:
            content = await asyncio.get_running_loop().run_in_executor(parser, self._load, self._path)
            if self._stamp() == self._loaded:  # else it was read mid-write, and will be read again
                apply(content)
                log.info("reloaded %s", self._path)
        except Exception as error:  # no file may take a running sidecar down
            self.failures += 1
            for problem in error.problems if isinstance(error, ConfigError) else [error]:
                log.error("not reloaded, so the old %s stays: %s", self.what, problem)
        finally:
            parser.shutdown(wait=False)


def _exit_with_parent() -> None:
    """A pool's process would wait for ever for more work from a sidecar that was killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
