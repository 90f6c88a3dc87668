import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from outrider import Client
from tests.adapters.billing import PRICES, Billing
from tests.adapters.contract import ANSWER, find_order, looking_up, settled
from tests.adapters.provider import Bill, Call
from tests.server.proxy.callers import APIS, HTTP, PATHS, Caller, events_in, free_address
from tests.support import eventually

FIRST_EVENT = b'data: {"choices": [{"delta": {"content": "It was a dark and stormy night"}}]}\n\n'


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("api", APIS)
class TestBilling(Billing):
    @pytest.fixture
    def run(self, caller, api, streams):
        def one(agent, prompt, cap=500):
            cap_field = {"max_output_tokens" if api == "responses" else "max_tokens": cap}
            program = caller(agent.task, api, prompt=prompt, fields={"stream": streams, **cap_field})
            return program.run()[1]

        return one

    def test_in_shadow_mode_the_provider_receives_the_same_bytes(self, caller, api, streams, sidecar, provider):
        looping = [Call("find_order", {"order": "A17"}, f"call_{number}") for number in range(4)]
        provider.script = lambda request: [*looping, ANSWER][len(request.results)]
        task = sidecar.open_task(profile="observed", max_tokens=100)
        program, sent = caller(task, api, fields={"stream": streams}), []
        while len(sent) < 5:
            sent.append(json.dumps(program.body, indent=1).encode())
            assert program.step()[0].is_success
        assert [request.raw for request in provider.requests] == sent
        assert {(stop.reason, stop.shadow) for stop in task.status().stops} >= {("repeat", True), ("token_limit", True)}


def test_the_usage_that_the_proxy_asked_for_is_kept_from_the_caller(caller, task, provider):
    unasked = caller(task, fields={"stream": True}).post()
    asked = caller(task, fields={"stream": True, "stream_options": {"include_usage": True}}).post()
    assert [sum("usage" in event for event in events_in(it)) for it in (unasked, asked)] == [0, 1]
    assert (task.status().tokens_spent, task.status().estimated_tokens) == (provider.billed, 0)


def test_a_strict_server_need_not_be_asked_for_usage(own, provider):
    sidecar = own("", "--no-stream-usage")
    program = Caller(f"{sidecar.url}/t/a", fields={"stream": True})
    assert program.post().is_success
    assert provider.requests[0].body == program.body
    assert sidecar.task("a").status().estimated_tokens > 0


@pytest.mark.parametrize(("model", "field"), [("llama3", "max_tokens"), ("gpt-5", "max_completion_tokens")])
def test_an_added_cap_is_in_a_field_that_the_server_knows(caller, sidecar, provider, model, field):
    caller(sidecar.open_task(max_tokens=2_000), fields={"model": model}).post()
    assert list(provider.requests[0].caps) == [field]


def test_embeddings_are_metered(proxy, space, task, provider):
    answer = json.dumps({"model": "big", "data": [], "usage": {"prompt_tokens": 1_000, "total_tokens": 1_000}})
    provider.script = lambda request: lambda handler: handler._send(200, "application/json", [answer])
    url, headers = f"{proxy.url}/t/{task}/openai/v1/embeddings", {"Outrider-Space": space}
    assert HTTP.post(url, json={"model": "big", "input": ["a", "b"]}, headers=headers).text == answer
    assert task.status().spent.cost_micros == 3_000


@pytest.mark.parametrize("api", APIS)
def test_parallel_callers_stay_within_one_budget(caller, sidecar, provider, api):
    provider.output_tokens, task = 10**6, sidecar.open_task(profile="proxy", max_tokens=20_000)
    fields = {"max_tokens": 3_000} if api == "messages" else {}
    with ThreadPoolExecutor(16) as pool:
        statuses = set(pool.map(lambda _: caller(task, api, fields=fields).post().status_code, range(32)))
    assert statuses == {200, 403}
    assert 19_000 < settled(task).tokens_spent == provider.billed <= 20_000


@pytest.mark.parametrize("way", ["resume", "raise_limits"])
def test_a_stop_for_money_is_sticky_and_free_until_there_is_more(caller, sidecar, provider, way):
    provider.bill, provider.script = Bill(1_000, 100, model="big"), looking_up(*(f"B{n}" for n in range(10, 16)))
    task = sidecar.open_task(profile="proxy", max_cost_micros=15_000)
    program = caller(task, fields={"model": "big"})
    refused, _ = program.run(lambda arguments: find_order(**arguments))
    assert (refused.status_code, refused.json()["error"]["code"]) == (403, "cost_limit")
    assert "raise max_cost" in program.post().json()["error"]["message"]
    assert task.status().spent.cost_micros == len(provider.requests) * 4_500 <= 15_000
    (escalation,) = sidecar.escalations()
    escalation.resume(cost_micros=10**6) if way == "resume" else task.raise_limits(cost_micros=10**6)
    assert program.run(lambda arguments: find_order(**arguments))[1] == ANSWER
    assert (sidecar.escalations(), task.status().spent.tool_calls) == ([], 6)


def hanging(after, released):
    def answer(handler):
        if after:
            handler.send_response(200)
            handler.send_header("Content-Type", "text/event-stream")
            handler.end_headers()
            handler.wfile.write(after)
        released.wait(30)

    return lambda request: answer


@pytest.fixture
def released():
    yield (event := threading.Event())
    event.set()


def open_stream(program):
    return HTTP.stream("POST", f"{program.base}/{PATHS[program.api]}", json=program.body, headers=program.headers)


def test_a_stream_is_not_buffered_and_a_caller_that_hangs_up_is_charged(caller, task, provider, released):
    provider.script = hanging(b": ping\n\n" + FIRST_EVENT, released)
    with open_stream(caller(task, fields={"stream": True})) as response:
        received = b""
        for piece in response.iter_raw():
            if (received := received + piece) == b": ping\n\n" + FIRST_EVENT:
                break
    (line,) = eventually(lambda: [line for line in task.cost() if line.tokens])
    assert (line.output_tokens >= 7, line.estimated_tokens, task.status().held.tokens) == (True, line.tokens, 0)


def test_a_caller_that_times_out_before_any_answer_is_charged(caller, task, provider, released):
    provider.script = hanging(b"", released)
    with pytest.raises(httpx.ReadTimeout):
        caller(task).post(timeout=1)
    assert settled(task).estimated_tokens > 0


@pytest.mark.parametrize("api", APIS)
def test_an_upstream_that_dies_mid_stream_breaks_the_callers_stream_and_is_charged(caller, task, provider, api):
    provider.breaks_after = 2
    with pytest.raises(httpx.RemoteProtocolError):
        caller(task, api, fields={"stream": True}).post()
    assert settled(task).estimated_tokens > 0


def test_an_upstream_that_hangs_up_is_charged_and_one_that_rejects_or_is_down_is_not(own, provider):
    sidecar = own("", f"--upstream=anthropic=http://{free_address()}")
    provider.script = lambda request: 429
    assert Caller(f"{sidecar.url}/t/a").post().json() == {"error": {"message": "scripted failure"}}
    down = Caller(f"{sidecar.url}/t/a", "messages").post()
    assert (down.status_code, down.json()["error"]["type"], down.headers["x-should-retry"]) == (
        502,
        "api_error",
        "true",
    )
    assert settled(sidecar.task("a")).tokens_spent == 0
    provider.script = lambda request: lambda handler: None
    assert Caller(f"{sidecar.url}/t/a").post().status_code == 502
    assert settled(sidecar.task("a")).estimated_tokens > 0


@pytest.mark.parametrize("how", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.integration)])
def test_a_sidecar_that_stops_mid_stream_leaves_a_charge_and_no_hold(own, provider, released, how):
    sidecar, provider.script = own(PRICES), hanging(FIRST_EVENT, released)
    with open_stream(Caller(f"{sidecar.url}/t/a", fields={"stream": True})):
        sidecar.process.restart(how)
    task = Client(sidecar.process.address).task("a")
    status = eventually(
        lambda: not (status := task.status()).held.tokens and status, 70 if how == signal.SIGKILL else 1
    )
    assert status.spent.cost_micros > 0
