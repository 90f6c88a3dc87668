import asyncio

import pytest
from anthropic import Anthropic, AsyncAnthropic

from outrider.adapters import Stopped
from outrider.adapters.anthropic import board_tools, guard
from tests.adapters import manual
from tests.adapters.billing import Billing
from tests.adapters.contract import Contract, Example, find_order, settled
from tests.adapters.provider import MODEL

pytestmark = pytest.mark.integration

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 500}
FIND = {"name": "find_order", "input_schema": {"type": "object", "properties": {"order": {"type": "string"}}}}


def create(wrap, kind, form, **request):
    async def awaited():
        async with wrap(AsyncAnthropic()) as client:
            if form == "whole":
                return await client.messages.create(**request)
            async with client.messages.stream(**request) as stream:
                return await stream.get_final_message()

    if kind == "async":
        return asyncio.run(awaited())
    if form == "whole":
        return wrap(Anthropic()).messages.create(**request)
    with wrap(Anthropic()).messages.stream(**request) as stream:
        return stream.get_final_message()


@pytest.fixture(params=["sync-whole", "sync-stream", "async-whole", "async-stream"])
def run(request):
    def one(agent, prompt, tools=None, cap=500, **options):
        def wrap(client):  # anew for each call, so nothing may depend on one guard's own state
            return guard(client, agent, **options) if agent else client

        board, history = tools and board_tools(agent, locks=tools == "locks"), [{"role": "user", "content": prompt}]
        while True:
            asked = {"model": "m", "messages": history, "max_tokens": cap, "tools": board or [FIND]}
            try:
                (block,) = create(wrap, *request.param.split("-"), **asked).content
            except Stopped as stopped:
                return stopped.text
            if block.type == "text":
                return block.text
            output = board.call(block.name, block.input) if board else find_order(**block.input)
            result = {"type": "tool_result", "tool_use_id": block.id, "content": output}
            history += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]

    return one


class TestContract(Contract):
    pass


class TestBilling(Billing):
    @pytest.fixture
    def api(self):
        return "messages"


class TestExample(Example):
    @pytest.fixture
    def example(self):
        return "anthropic_client.py"


@pytest.fixture
def client(task):
    return guard(Anthropic(), task.agent("coder"))


def read_lines(client):
    with client.with_streaming_response.messages.create(**HELLO, stream=True) as response:
        return list(response.iter_lines())


@pytest.mark.parametrize(
    "use",
    [
        lambda client: client.with_options(timeout=9).messages.create(**HELLO),
        lambda client: client.copy().messages.with_raw_response.create(**HELLO),
        lambda client: client.beta.messages.create(**HELLO),
        lambda client: client.beta.messages.tool_runner(**HELLO, tools=[]).until_done(),
        read_lines,
    ],
)
def test_no_way_of_calling_escapes_the_meter(client, task, provider, use):
    use(client)
    assert [(line.model, line.tokens) for line in task.cost()] == [(MODEL, provider.billed)]


def test_a_stream_shows_the_same_events_with_and_without_the_guard(client):
    assert list(client.messages.create(**HELLO, stream=True)) == list(Anthropic().messages.create(**HELLO, stream=True))


def test_each_request_that_middleware_makes_is_charged_unless_it_fails(task, provider):
    def twice(request, call_next):
        call_next(request)
        return call_next(request)

    provider.script = lambda request: 400 if len(provider.requests) == 1 else "It is done."
    client = guard(Anthropic(middleware=[twice]), task.agent("coder"))
    for _ in range(2):
        client.messages.create(**HELLO)
    assert (len(provider.bills), settled(task).tokens_spent) == (3, provider.billed)


def test_what_a_thread_keeps_on_the_server_is_held_for(client, task):
    thread = client.beta.messages.thread(model="m", max_tokens=10)
    for text in ("Remember all of this. " * 200, "Thanks."):
        thread.send({"role": "user", "content": text})
    assert (task.status().tokens_spent > 2_000, task.status().overrun_tokens) == (True, 0)


def test_a_cap_is_not_lowered_into_the_budget_for_thinking(sidecar, provider):
    client = guard(Anthropic(), sidecar.open_task(max_tokens=8_000).agent("coder"))
    with pytest.raises(Stopped, match="cannot afford"):
        client.messages.create(**HELLO | {"max_tokens": 16_000}, thinking={"type": "enabled", "budget_tokens": 10_000})
    assert provider.requests == []


def test_a_stream_that_is_dropped_unread_is_settled(client, task):
    client.messages.create(**HELLO, stream=True)
    assert 0 < settled(task).tokens_spent < 100


def test_a_stream_left_half_way_is_charged_its_real_input(client, task, provider):
    with client.messages.stream(**HELLO) as stream:
        next(stream.text_stream)
    settled(task)
    (line,) = task.cost()
    assert line.input_tokens == provider.bills[0][0]
    assert 0 < line.output_tokens < 50


def test_the_manuals_page_runs_and_prints_what_it_shows(start, provider, monkeypatch):
    manual.follow("anthropic.md", start, provider, monkeypatch)
