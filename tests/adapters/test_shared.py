"""What the adapters share, with no framework: above all, a sidecar that misbehaves."""

import asyncio
import base64
import contextlib
import json
import pickle
import random
import subprocess
import sys
import threading
import time
import tomllib

import pytest

from outrider import Client, InvalidCall, Unavailable, _coroutines
from outrider._providers.estimate import estimate
from outrider._providers.exchange import Prompt, Reply, ToolCall, ToolResult
from outrider._providers.usage import Usage
from outrider.adapters import RequestTasks, Stopped
from outrider.adapters._shared import sidecar as connection
from outrider.adapters._shared.board import BoardTools
from outrider.adapters._shared.meter import Meter
from tests.adapters.contract import settled
from tests.adapters.processes import ROOT
from tests.support import eventually

PICTURE = base64.b64encode(random.Random(1).randbytes(225_000)).decode()


def begin(agent, results=(), **options):
    return _coroutines.run(Meter.of_agent(agent, options).begin(Prompt("m", 100, 200, results), True))


def call(agent, results=(), calls=(), **options):
    _coroutines.run(begin(agent, results, **options).finish(Reply(Usage(60, 10), calls=calls)))


def test_a_hold_is_renewed_through_a_long_call(task, monkeypatch):
    monkeypatch.setattr(connection, "HOLD_SECONDS", 2.0)
    long = begin(task.agent("coder"))
    time.sleep(3)
    assert (task.status().held.tokens, task.status().unconfirmed_tokens) == (300, 0)
    _coroutines.run(long.fail())


async def test_a_failure_is_not_taken_for_the_one_that_the_caller_is_handling(task):
    async def time_out(call):
        raise TimeoutError

    try:
        raise ConnectionRefusedError
    except OSError:
        with pytest.raises(TimeoutError):
            await Meter.of_agent(task.agent("coder"), {}).call(Prompt("m", 100, 200), time_out, None, False)
    assert settled(task).estimated_tokens == 100


def test_what_is_spent_during_an_outage_is_recorded_after_it(start):
    process = start()
    task = Client(process.address).open_task()
    under_way = begin(task.agent("coder"), timeout=0.3)
    process.kill()
    _coroutines.run(under_way.finish(Reply(Usage(60, 10))))
    call(task.agent("coder"), timeout=0.3)
    with pytest.raises(Unavailable):
        call(task.agent("coder"), timeout=0.3, on_unavailable="refuse")
    process.start()
    eventually(lambda: task.status().tokens_spent == 140)
    assert (task.status().overrun_tokens, task.status().held.tokens or 0) == (70, 0)


def test_a_reservation_that_a_slow_sidecar_grants_late_is_not_charged_twice(start):
    process = start()
    task = Client(process.address).open_task()
    call(task.agent("coder"), timeout=0.5)
    process.freeze()
    call(task.agent("coder"), timeout=0.5)
    process.thaw()
    eventually(lambda: task.status().tokens_spent == 140)
    assert (settled(task).tokens_spent, task.status().overrun_tokens) == (140, 0)


async def test_a_call_cancelled_while_it_waits_for_room_leaves_no_hold(sidecar):
    coder = sidecar.open_task(max_tokens=400).agent("coder")
    first = begin(coder)
    second = asyncio.create_task(Meter.of_agent(coder, {}).begin(Prompt("m", 100, 200), False))
    await asyncio.sleep(0.2)
    _coroutines.run(first.fail())  # the room is granted while the loop cannot hear of it
    second.cancel()
    assert (await asyncio.to_thread(settled, coder.task)).tokens_spent == 0


def test_a_wait_for_room_or_through_a_pause_ends(sidecar):
    coder = sidecar.open_task(max_tokens=400).agent("coder")
    first = begin(coder)
    with pytest.raises(Stopped, match="held by calls in flight"):
        begin(coder, wait=0.1)
    _coroutines.run(first.fail())
    sidecar.pause()
    with pytest.raises(Stopped, match="paused"):
        begin(coder, wait=0.1)
    call(coder, shadow=True)


@pytest.mark.parametrize("blocks", [True, False])
async def test_a_pause_during_a_model_call_holds_its_tool_calls_until_it_ends(sidecar, task, blocks):
    reply = Reply(Usage(60, 10), calls=[ToolCall("1", "find", {}), ToolCall("2", "list", {})], hands_to="qa")
    patient, hasty, shadow = [
        await Meter.of_agent(task.agent("coder"), options).begin(Prompt("m", 100, 200, news="Find A17."), blocks)
        for options in ({}, {"wait": 0.1}, {"shadow": True})
    ]
    sidecar.pause()
    await shadow.finish(reply)
    with pytest.raises(Stopped, match="paused"):
        await hasty.finish(reply)

    (unpausing := threading.Timer(0.2, sidecar.unpause)).start()
    await patient.finish(reply)
    unpausing.join()
    spent = task.status().spent
    assert (spent.tokens, spent.tool_calls, spent.turns) == (210, 2, 1)


def test_shadow_opens_its_task_and_enforcing_names_the_missing_one(sidecar):
    with pytest.raises(Stopped, match="there is no task 'job'"):
        call(sidecar.task("job").agent("coder"))
    call(sidecar.task("job").agent("coder"), shadow=True)
    assert sidecar.task("job").status().tokens_spent == 70


def test_a_wrong_token_counts_as_no_sidecar(start, tmp_path, caplog):
    tokens = tmp_path / "tokens.yaml"
    tokens.write_text(f"tokens: [{{name: t, sha256: {'a' * 64}, role: agent, spaces: [default], agents: [coder]}}]")
    coder = Client(start("", "--tokens", tokens).address, token="wrong").task("job").agent("coder")
    call(coder, calls=[ToolCall("1", "search", {})], shadow=True, on_unavailable="refuse")
    assert "token" in caplog.text
    with pytest.raises(Stopped, match="token"):
        call(coder, on_unavailable="refuse")


@pytest.mark.parametrize("config", ["", "limits: {value_bytes: 1KiB}"])
def test_no_report_is_too_large_or_too_odd_for_a_healthy_run(start, config):
    coder = Client(start(config).address).open_task().agent("coder")
    for number in range(4):
        page = "word " * 500_000 + f"{number}\ud800" + "word " * 500_000
        call(coder, calls=[ToolCall("i" * 5_000, "n" * 5_000, {"at": float("nan")})][: config == "" or number == 0])
        call(coder, [ToolResult("i" * 5_000, page)], on_unavailable="refuse")
    assert coder.task.status().state == "running"


@pytest.mark.parametrize("blocks", [True, False])
async def test_a_loop_is_stopped_by_a_sidecar_that_takes_no_sends_in_batches(start, tmp_path, blocks):
    task = Client(start(f"embedder: {{model: {tmp_path}}}").address).open_task()
    meter = Meter.of_agent(task.agent("coder"), {})

    async def loop():
        results = []
        for number in range(10):
            step = await meter.begin(Prompt("m", 100, 200, results, news="Find A17."), blocks)
            await step.finish(Reply(Usage(60, 10), calls=[ToolCall(f"call-{number}", "find", {"order": "A17"})]))
            results = [ToolResult(f"call-{number}", "Order A17 is in the depot at Leeds, waiting for a van.")]

    with pytest.raises(Stopped) as stopped:
        await loop()
    assert (stopped.value.reason, task.status().spent.tool_calls, task.status().tokens_spent) == ("repeat", 2, 210)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + PICTURE}},
        {"output": {"type": "computer_screenshot", "image_url": "data:image/png;base64," + PICTURE}},
        {"type": "image_generation_call", "result": PICTURE},
        {"inline_data": {"mime_type": "image/png", "data": PICTURE}},
        {"image": {"source": {"bytes": PICTURE.encode()}}},
    ],
)
def test_an_image_is_estimated_by_its_kind_and_not_its_bytes(part):
    assert 2_000 <= estimate([part]) < 2_050


def test_encoded_data_that_the_model_reads_as_text_is_estimated_as_text():
    assert estimate({"role": "tool", "content": PICTURE}) > 100_000


def test_a_request_fails_open_and_is_recorded_when_the_sidecar_is_back(start):
    (process := start()).kill()
    tasks = RequestTasks(client := Client(process.address), max_tokens=5_000)
    with tasks.open(labels={"customer": "acme"}) as request:
        call(tasks.agent("coder"), timeout=0.3)
    process.start()
    (status,) = eventually(lambda: [it for it in client.tasks(state="done") if it.tokens_spent])
    assert (status.id, status.tokens_spent, status.labels) == (request.id, 70, {"customer": "acme"})


def test_a_request_opens_no_task_until_it_calls_a_model_and_one_that_raises_is_cancelled(sidecar):
    tasks = RequestTasks(sidecar)
    with tasks.open():
        pass
    with contextlib.suppress(KeyError), tasks.open("failing"):
        call(tasks.agent("coder"))
        raise KeyError
    assert eventually(lambda: [it.id for it in sidecar.tasks(state="cancelled")]) == [it.id for it in sidecar.tasks()]
    with pytest.raises(InvalidCall, match=r"with tasks\.open"):
        call(tasks.agent("coder"))
    with pytest.raises(InvalidCall, match="labels"):
        tasks.open(labels={"customer": 7})


def test_a_request_in_shadow_is_stopped_by_nothing(sidecar):
    tasks = RequestTasks(sidecar, max_tokens=10)
    with tasks.open("watched"):
        call(tasks.agent("coder"), shadow=True)
    status = sidecar.task("watched").status()
    assert (status.tokens_spent, [(it.reason, it.shadow) for it in status.stops]) == (70, [("token_limit", True)])


@pytest.mark.parametrize("caller", ["stays", "leaves", "is not watched"])
async def test_a_request_waits_out_a_pause_only_while_its_caller_is_known_to_be_there(sidecar, caller):
    async def is_gone():
        return caller == "leaves" and unpausing.finished.is_set()

    tasks = RequestTasks(sidecar)
    sidecar.pause()
    (unpausing := threading.Timer(0.3, lambda: (unpausing.finished.set(), sidecar.unpause()))).start()
    with tasks.open("job", is_gone=None if caller == "is not watched" else is_gone), contextlib.suppress(Stopped):
        await (await Meter.of_agent(tasks.agent("coder"), {}).begin(Prompt("m", 100, 200), False)).finish(
            Reply(Usage(60, 10))
        )
    unpausing.join()
    assert settled(sidecar.task("job")).tokens_spent == (70 if caller == "stays" else 0)


def test_a_stop_can_cross_processes(sidecar):
    with pytest.raises(Stopped) as stop:
        call(sidecar.open_task(max_tokens=1).agent("coder"))
    assert pickle.loads(pickle.dumps(stop.value)).text == stop.value.text


@pytest.mark.parametrize(
    "options",
    [
        {"on_unavailable": "deny"},
        {"timeout": 0},
        {"wait": -1},
        {"max_output_tokens": 0},
        {"shadow": "no"},
        {"on_stop": asyncio.sleep},
    ],
)
def test_a_bad_option_is_named(task, options):
    with pytest.raises(InvalidCall, match=next(iter(options))):
        Meter.of_agent(task.agent("coder"), options)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("rm", {}), ("board_read", "{"), ("board_read", {}), ("board_read", {"key": 7}), ("board_read", {"key": ""})],
)
def test_a_models_bad_call_to_a_board_tool_is_answered_not_raised(task, name, arguments):
    assert "error" in json.loads(BoardTools(task.agent("coder"), False, lambda tool: {}).call(name, arguments))


def extras_of(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_both_distributions_have_the_same_extras():
    assert extras_of("clients/python").items() <= extras_of(".").items()


@pytest.mark.parametrize("extra", extras_of("clients/python"))
def test_a_missing_extra_says_how_to_install_it(extra):
    hidden = ("agents", "anthropic", "autogen_agentchat", "crewai", "langchain_core", "openai")
    source = f"import sys; sys.modules.update(dict.fromkeys({hidden})); import outrider.adapters."
    error = subprocess.run([sys.executable, "-c", source + extra.replace("-", "_")], capture_output=True, text=True)
    assert f"pip install './clients/python[{extra}]'" in error.stderr.splitlines()[-1]
