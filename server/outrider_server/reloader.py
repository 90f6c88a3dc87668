"""Reloading the config on SIGHUP or when its file changes: whole, or not at all."""

import asyncio
import contextlib
import logging
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from outrider_core.settings import Settings
from outrider_server import config

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


class Reloader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded = self._stamp()
        self._asked = asyncio.Event()

    def ask(self) -> None:
        self._asked.set()

    async def run(self, apply: Callable[[Settings], None]) -> None:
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

    async def _reload(self, apply: Callable[[Settings], None]) -> None:
        # Parsing YAML can take seconds, which a thread would take from every caller.
        parser = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            settings = await asyncio.get_running_loop().run_in_executor(parser, config.load, self._path)
            if self._stamp() == self._loaded:  # else it was read mid-write, and will be read again
                apply(settings)
                log.info("reloaded %s", self._path)
        except config.ConfigError as error:
            for problem in error.problems:
                log.error("not reloaded, so the old config stays: %s", problem)
        except Exception as error:  # no file may take a running sidecar down
            log.error("not reloaded, so the old config stays: %s", error)
        finally:
            parser.shutdown(wait=False)
