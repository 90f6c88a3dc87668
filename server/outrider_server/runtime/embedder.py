"""Gives chat messages a sentence model's vector, off the loop. If that is slow or fails, they go on without one."""

import asyncio
import atexit
import contextlib
import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator
from concurrent.futures import Future
from weakref import WeakValueDictionary

from outrider.v1 import gateway_pb2 as pb
from outrider_core.native.similarity import unit
from outrider_core.settings import EmbedderSettings
from outrider_server.runtime.sentence_model import SentenceModel, require_extra, sample
from outrider_server.text import printable

log = logging.getLogger(__name__)

BACKLOG = 256
LOG_SECONDS = 10.0
# Start-up waits this long for the model. A first download may take longer, and messages need not wait for it.
LOAD_SECONDS = 15.0
EXIT_SECONDS = 2.0

Job = Future[list[float] | None]


class Embedder:
    def __init__(self, settings: EmbedderSettings) -> None:
        require_extra()
        self.settings = settings
        self.fallbacks: Counter[str] = Counter()
        self._absent = "loading"
        self._tried_loading = threading.Event()
        self._logged = -LOG_SECONDS
        self._jobs: queue.SimpleQueue[tuple[str, Job] | None] = queue.SimpleQueue()
        self._turns: WeakValueDictionary[tuple[str, str, str], asyncio.Lock] = WeakValueDictionary()
        # A daemon, so that neither a download nor a stuck model can hold up a stop.
        self._thread = threading.Thread(target=self._work, name="embedder", daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    async def loaded(self) -> None:
        deadline = time.monotonic() + LOAD_SECONDS
        while not self._tried_loading.is_set() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def close(self) -> None:
        self._jobs.put(None)

    def _finish(self) -> None:
        """A thread that comes back from onnxruntime while Python is exiting aborts the process."""
        self.close()
        self._thread.join(EXIT_SECONDS)

    @contextlib.asynccontextmanager
    async def embedded(self, request: pb.SendRequest) -> AsyncIterator[None]:
        """Fills in the vector. The block runs only after those of the sender's earlier sends."""
        deadline = time.monotonic() + self.settings.timeout
        job = self._submit(request)
        turn = self._turns.setdefault((request.space or "default", request.task, request.agent), asyncio.Lock())
        try:
            async with turn:
                if job:
                    await self._collect(job, request, deadline)
                yield
        finally:
            if job:
                job.cancel()

    def _submit(self, request: pb.SendRequest) -> Job | None:
        if request.kind not in (pb.KIND_UNSPECIFIED, pb.KIND_CHAT) or request.vector or not request.text:
            return None
        if self._absent or self._jobs.qsize() >= BACKLOG:
            self._fall_back(self._absent or "backlog")
            return None
        job: Job = Future()
        self._jobs.put((sample(request.text), job))
        return job

    async def _collect(self, job: Job, request: pb.SendRequest, deadline: float) -> None:
        try:
            if not job.done():
                await asyncio.wait_for(asyncio.wrap_future(job), deadline - time.monotonic())
            if (vector := job.result()) is None:
                self._fall_back("unreadable")
            else:
                request.vector.extend(vector)
        except TimeoutError:
            self._fall_back("timeout")
        except Exception as error:
            self._fall_back("error", f": {printable(error)}")

    def _fall_back(self, cause: str, detail: str = "") -> None:
        self.fallbacks[cause] += 1
        if time.monotonic() - self._logged >= LOG_SECONDS:
            self._logged = time.monotonic()
            total = self.fallbacks.total()
            log.warning("a message was judged without the sentence model (%s%s); %d so far", cause, detail, total)

    def _work(self) -> None:
        try:
            model = SentenceModel(self.settings.model)
            self._absent = ""
            log.info("loaded the sentence model %s", self.settings.model)
        except Exception as error:
            self._absent = "not_loaded"
            log.error(
                "cannot load the sentence model %s, so the built-in vectoriser serves: %s", self.settings.model, error
            )
            return
        finally:
            self._tried_loading.set()
        for text, job in iter(self._jobs.get, None):
            if job.set_running_or_notify_cancel():
                try:
                    if (vector := model.embed(text)) is not None:
                        unit(vector)  # a model's NaN is our fallback, not the caller's mistake
                    job.set_result(vector)
                except Exception as error:
                    job.set_exception(error)
