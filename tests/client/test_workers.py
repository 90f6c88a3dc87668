import asyncio
import contextlib
import signal
import threading
import time

import pytest

from outrider import AsyncClient, Client
from outrider_server.process import SidecarProcess
from tests.support import eventually, kill, start_agent

CONFIG = """
x-one: &one {start: A, terminal: [DONE]}
workflows:
  default: {<<: *one, stages: {A: [{target: a, backoff: 0.05, next: DONE}]}}
  brief: {<<: *one, stages: {A: [{target: a, lease: 1s, attempts: 1, next: DONE}]}}
  hurried: {<<: *one, stages: {A: [{target: a, timeout: 0.5, backoff: 0.05, next: DONE}]}}
  each: {<<: *one, stages: {A: [{target: a, for_each: "ctx.payload['items']", into: out, next: DONE}]}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    (folder / "outrider.yaml").write_text(CONFIG)
    with SidecarProcess(folder / "outrider.db", folder / "outrider.yaml") as process:
        yield process


@pytest.fixture
async def client(server, space):
    async with AsyncClient(server.address, space) as client:
        yield client


@contextlib.asynccontextmanager
async def working(client, handler, **options):
    client.worker("a", **options)(handler)
    workers = asyncio.create_task(client.run_workers())
    try:
        yield workers
    finally:
        workers.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await workers


@contextlib.contextmanager
def working_in_threads(address, space, handler, **options):
    with Client(address, space) as client:
        client.worker("a", **options)(handler)
        (thread := threading.Thread(target=client.run_workers)).start()
        try:
            yield client
        finally:
            client.drain()
            thread.join()


async def test_replicas_share_the_queue_and_each_keeps_to_its_concurrency(client, server, space):
    all_busy, busy, peaks = asyncio.Barrier(5), {2: 0, 3: 0}, {2: 0, 3: 0}

    def replica(size):
        async def handle(step):
            busy[size] += 1
            peaks[size] = max(peaks[size], busy[size])
            await all_busy.wait()
            busy[size] -= 1
            return step.done({"n": step.payload["n"] + 1})

        return handle

    tasks = [await client.start(payload={"n": n}) for n in range(10)]
    async with (
        AsyncClient(server.address, space) as other,
        working(client, replica(2), concurrency=2),
        working(other, replica(3), concurrency=3),
    ):
        assert [(await task.result(wait=20))["n"] for task in tasks] == list(range(1, 11))
    assert peaks == {2: 2, 3: 3}


async def test_plain_functions_get_all_their_concurrency_from_the_async_client(client):
    all_busy = threading.Barrier(40, timeout=10)
    tasks = [await client.start() for _ in range(40)]
    async with working(client, lambda step: step.done({"place": all_busy.wait()}), concurrency=40):
        assert sorted([(await task.result(wait=20))["place"] for task in tasks]) == list(range(40))


async def test_raising_or_a_wrong_answer_fails_the_attempt_and_the_trace_says_why(client):
    async def handle(step):
        if step.attempt == 1:
            raise KeyError("total")
        return step.done({"attempt": step.attempt}, stage="A" if step.attempt == 2 else "")

    task = await client.start()
    async with working(client, handle):
        assert await task.result(wait=20) == {"attempt": 3}
    raised, strayed = [entry.text for entry in await task.trace() if entry.kind == "attempt_failed"]
    assert "KeyError: 'total'" in raised
    assert "leads to DONE, not to 'A'" in strayed


async def forgets_to_return(step):
    step.done()


@pytest.mark.parametrize(
    ("handler", "cause"),
    [(lambda step: {}, "must return step.done(...), not dict"), (forgets_to_return, "use AsyncClient")],
)
def test_a_mistaken_handler_is_named_in_the_workers_log_and_the_trace(server, space, caplog, handler, cause):
    with working_in_threads(server.address, space, handler) as client:
        task = client.start("brief")
        (escalation,) = client.escalations(wait=20)
        assert escalation.task == task.id
        assert cause in task.status().note
    assert cause in caplog.text


async def test_a_wait_for_a_step_that_nobody_takes_points_to_the_worker(client):
    with pytest.raises(TimeoutError, match="at stage 'A'; is a worker running"):
        await (await client.start()).result()
    with pytest.raises(TimeoutError, match=r"is running after 0 s$"):
        await (await client.open_task()).result()


async def test_a_lost_lease_cancels_an_async_handler(client):
    cancelled = asyncio.Event()

    async def handle(step):
        if step.attempt == 1:
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()
        return step.done({"after_cancel": cancelled.is_set()})

    task = await client.start("hurried")
    async with working(client, handle):
        assert await task.result(wait=20) == {"after_cancel": True}


async def test_cancelling_run_workers_lets_handlers_clean_up_and_hands_their_steps_back(client, server, space):
    started, events = asyncio.Event(), []

    async def handle(step):
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            events.append("cleaned up")

    async def take_over(step):
        return step.done({"attempt": step.attempt, "after": events})

    task = await client.start()
    async with working(client, handle):
        await started.wait()
    async with AsyncClient(server.address, space) as other, working(other, take_over):
        assert await task.result(wait=20) == {"attempt": 1, "after": ["cleaned up"]}


async def test_a_step_that_arrives_as_run_workers_is_cancelled_is_not_left_to_its_lease(client, server, space):
    async with AsyncClient(server.address, space) as leaving, working(leaving, lambda _: time.sleep(5)) as workers:
        await asyncio.sleep(0.2)
        starting = asyncio.create_task(client.start())
        workers.cancel()
        task = await starting
        await asyncio.wait([workers])
    async with working(client, lambda step: step.done({"attempt": step.attempt})):
        assert await task.result(wait=20) == {"attempt": 1}


async def test_every_branch_sees_its_own_copy_of_a_large_payload(client):
    async def handle(step):
        return step.done(step.item + step.payload.pop("text")[-1])

    tasks = [await client.start("each", payload={"items": [*"abcde"], "text": digit * 9000}) for digit in "12"]
    async with working(client, handle, concurrency=2):
        outs = [(await task.result(wait=20))["out"] for task in tasks]
    assert outs == [[item + digit for item in "abcde"] for digit in "12"]


def test_a_sync_handler_outlives_its_lease_by_renewal_and_is_told_when_it_is_lost(server, space):
    lost = threading.Event()

    def handle(step):
        if step.task == "slow":
            time.sleep(1.5)
        elif step.attempt == 1:
            eventually(lambda: step.lost)
            lost.set()
        return step.done({"first": step.attempt == 1})

    with working_in_threads(server.address, space, handle, concurrency=3) as client:
        slow, fenced = client.start("brief", id="slow"), client.start("hurried")
        assert (slow.result(wait=20), fenced.result(wait=20)) == ({"first": True}, {"first": False})
        assert lost.wait(20)


@contextlib.contextmanager
def worker_process(kind, address, space, work):
    """A program that has begun a step, which is the line of Python `work`."""
    program = f"""
        import asyncio, signal, sys, threading, time, outrider
        sidecar = getattr(outrider, sys.argv[1])(*sys.argv[2:])

        @sidecar.worker("a")
        def handle(step):
            print("working")
            {work}
            return step.done({{"ok": True}})

        if running := sidecar.run_workers():
            asyncio.run(running)
    """
    worker = start_agent(program, kind, address, space)
    try:
        yield worker
    finally:
        kill(worker)


@pytest.mark.parametrize("kind", ["Client", "AsyncClient"])
def test_sigterm_finishes_the_step_in_hand_and_claims_no_more(server, space, kind):
    with Client(server.address, space) as client:
        tasks = [client.start(), client.start()]
        with worker_process(kind, server.address, space, "time.sleep(0.7)") as worker:
            worker.send_signal(signal.SIGTERM)
            assert worker.wait(20) == 0
        assert [task.status().state for task in tasks] == ["done", "running"]


@pytest.mark.parametrize("kind", ["Client", "AsyncClient"])
def test_a_sigterm_that_lands_on_another_thread_drains_too(server, space, kind):
    once_the_main_thread_sleeps = "time.sleep(0.3); signal.pthread_kill(threading.get_ident(), signal.SIGTERM)"
    with Client(server.address, space) as client:
        task = client.start()
        with worker_process(kind, server.address, space, once_the_main_thread_sleeps) as worker:
            assert worker.wait(20) == 0
        assert task.status().state == "done"


async def test_workers_outlast_a_sidecar_that_is_down_for_longer_than_their_deadline(server, space):
    started, down = asyncio.Event(), asyncio.Event()

    async def handle(step):
        started.set()
        await down.wait()
        return step.done({"attempt": step.attempt})

    async with (
        AsyncClient(server.address, space) as client,
        AsyncClient(server.address, space, timeout=0.3) as impatient,
        working(impatient, handle, concurrency=2),
    ):
        before = await client.start()
        await started.wait()
        server.stop(signal.SIGKILL)
        down.set()
        await asyncio.sleep(0.8)
        await asyncio.to_thread(server.start)
        after = await client.start()
        assert [await task.result(wait=60) for task in (before, after)] == [{"attempt": 1}] * 2
