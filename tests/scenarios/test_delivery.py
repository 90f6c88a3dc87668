import asyncio

import pytest

from outrider import AsyncClient, Client, Refused
from tests.support import PLENTY, kill, start_agent


def test_a_repeated_request_id_gets_the_first_verdict_even_after_a_crash(connect):
    sidecar = connect()
    task = sidecar.open_task(**PLENTY)

    def report():
        with Client(sidecar.process.address) as client:
            return client.task(task.id).agent("worker").send("lead", "The result is 42.", request_id="result-1")

    verdicts = [report(), report()]
    sidecar.process.restart()
    verdicts += [report(), report()]

    assert verdicts[0].allowed
    assert verdicts == [verdicts[0]] * 4
    assert [message.text for message in task.agent("lead").receive()] == ["The result is 42."]
    assert task.status().spent.turns == 1


def test_a_request_id_refused_by_a_limit_is_charged_once_after_the_limit_is_raised(sidecar):
    task = sidecar.open_task(max_tokens=10)
    agent = task.agent("worker")
    with pytest.raises(Refused) as refused:
        agent.charge(50, request_id="call-1")
    assert refused.value.reason == "token_limit"

    task.raise_limits(tokens=100)
    agent.charge(50, request_id="call-1")
    agent.charge(50, request_id="call-1")

    assert task.status().spent.tokens == 50


def test_a_dead_readers_replacement_gets_what_it_had_not_acknowledged_in_order(sidecar, shared_sidecar, space):
    task = sidecar.open_task("inbox", **PLENTY)
    texts = ["Fetch the logs.", "Parse dates.", "Count errors by host.", "Plot a chart.", "Write up findings."]
    for text in texts:
        assert task.agent("lead").send("reader", text).allowed
    reader = start_agent(
        """
        import sys, time
        from outrider import Client
        messages = Client(*sys.argv[1:]).task("inbox").agent("reader").receive(ack_timeout=2)
        assert len(messages) == 5
        for message in messages[:2]:
            message.ack()
        print("two done")
        time.sleep(60)
        """,
        shared_sidecar.address,
        space,
    )
    kill(reader)

    replacement = task.agent("reader")
    again = replacement.receive(wait=10)

    assert [(message.text, message.sequence, message.deliveries) for message in again] == [
        (text, sequence, 2) for sequence, text in enumerate(texts[2:], start=3)
    ]


async def test_when_the_only_worker_dies_its_steps_go_to_the_fallback(serve):
    process = serve("""
        stages:
          NEW:
            - {target: reader, lease: 2s, queue_timeout: 3s, attempts: 1, fallback: [stand_in], next: DONE}
    """)
    reader = """
        import os, sys, time
        from outrider import Client
        sidecar, taken = Client(sys.argv[1]), []

        @sidecar.worker("reader")
        def read(step):
            taken.append(step)
            if len(taken) == 4:
                os.kill(os.getpid(), 9)
            return step.done({"by": "reader"})

        print("ready")
        sidecar.run_workers()
    """
    worker = start_agent(reader, process.address)
    async with AsyncClient(process.address) as sidecar:

        @sidecar.worker("stand_in")
        async def stand_in(step):
            return step.done({"by": "stand_in"})

        workers = asyncio.create_task(sidecar.run_workers())
        tasks = [await sidecar.start(id=f"doc-{number}") for number in range(6)]
        results = [await task.result(wait=30) for task in tasks]
        causes = [[entry.text for entry in await task.trace() if entry.kind == "fallback"] for task in tasks]
        sidecar.drain()
        await workers
    kill(worker)

    assert [result["by"] for result in results] == ["reader"] * 3 + ["stand_in"] * 3
    assert "lease of 2 s expired" in causes[3][0]
    assert all("queue_timeout of 3 s" in cause for (cause,) in causes[4:])
