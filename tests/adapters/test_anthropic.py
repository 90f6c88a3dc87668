import asyncio

import pytest
from anthropic import Anthropic, AsyncAnthropic

from outrider.adapters import Stopped
from outrider.adapters.anthropic import board_tools, guard
from tests.adapters import manual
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

        board, history = tools and board_tools(agent), [{"role": "user", "content": prompt}]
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


def test_a_stream_left_half_way_is_charged_its_real_input(client, task, provider):
    with client.messages.stream(**HELLO) as stream:
        next(stream.text_stream)
    settled(task)
    (line,) = task.cost()
    assert line.input_tokens == provider.bills[0][0]
    assert 0 < line.output_tokens < 50


def test_the_manuals_page_runs_and_prints_what_it_shows(start, provider, monkeypatch):
    manual.follow("anthropic.md", start, provider, monkeypatch)
