"""A file that is reloaded whole or not at all, whatever it holds, with a count of the failures."""

import asyncio
import logging
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from outrider_server.config import ConfigError
from outrider_server.reloader import Reloader

log = logging.getLogger(__name__)


class WatchedFile(Reloader):
    def __init__(self, path: Path, load: Callable[[Path], Any], what: str) -> None:
        super().__init__(path)
        self.what = what
        self.failures = 0
        self._load = load

    async def run(self, apply: Callable[[Any], None]) -> None:
        await super().run(apply)

    async def _reload(self, apply: Callable[[Any], None]) -> None:
        # Parsing YAML can take seconds, which a thread would take from every caller.
        parser = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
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
