import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai import APIConnectionError, APITimeoutError, AsyncAzureOpenAI, AsyncOpenAI, OpenAI, RateLimitError
from pydantic import BaseModel, ValidationError

from outrider import BudgetExceeded, Client
from outrider._providers.chat import Chat
from outrider.adapters import Stopped
from outrider.adapters.openai import board_tools, guard
from tests.adapters import manual
from tests.adapters.billing import Billing
from tests.adapters.contract import Capping, Contract, Example, find_order, looping, settled
from tests.adapters.provider import MODEL, Bill
from tests.support import eventually

pytestmark = pytest.mark.integration

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 500}
FIND = {"name": "find_order", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}}}


class Order(BaseModel):
    id: str


def create(client, api, streams, **request):
    resource = client.responses if api == "responses" else client.chat.completions
    final = "get_final_response" if api == "responses" else "get_final_completion"
    if isinstance(client, OpenAI):
        if not streams:
            return resource.create(**request)
        with resource.stream(**request) as stream:
            return getattr(stream, final)()

    async def awaited():
        async with client.copy(http_client=AsyncOpenAI()._client) as own:
            resource = own.responses if api == "responses" else own.chat.completions
            if not streams:
                return await resource.create(**request)
            async with resource.stream(**request) as stream:
                return await getattr(stream, final)()

    return asyncio.run(awaited())


@pytest.fixture(
    params=[f"{a}-{b}-{c}" for a in ("chat", "responses") for b in ("sync", "async") for c in ("whole", "stream")]
)
def run(request):
    api, kind, form = request.param.split("-")

    def one(agent, prompt, tools=None, cap=500, **options):
        client = OpenAI() if kind == "sync" else AsyncOpenAI()
        client = guard(client, agent, **options) if agent else client
        board = tools and board_tools(agent, api, locks=tools == "locks")
        use = board.call if board else lambda _, arguments: find_order(**json.loads(arguments))
        history = [{"role": "user", "content": prompt}]
        try:
            while api == "chat":
                more = {
                    "tools": board or [{"type": "function", "function": FIND}],
                    **({"max_tokens": cap} if cap else {}),
                }
                message = create(client, api, form == "stream", model="m", messages=history, **more).choices[0].message
                if not message.tool_calls:
                    return message.content
                (call,) = message.tool_calls
                result = use(call.function.name, call.function.arguments)
                history += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
            while True:
                more = {"tools": board or [{"type": "function", **FIND}], **({"max_output_tokens": cap} if cap else {})}
                response = create(client, api, form == "stream", model="m", input=history, **more)
                if (call := response.output[0]).type == "message":
                    return response.output_text
                result = use(call.name, call.arguments)
                history += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
        except Stopped as stopped:
            return stopped.text

    return one


class TestContract(Contract, Capping):
    pass


class TestBilling(Billing):
    @pytest.fixture
    def api(self, request):
        return request.node.callspec.params["run"].partition("-")[0]


class TestExample(Example):
    @pytest.fixture
    def example(self):
        return "openai_client.py"


@pytest.fixture
def client(task):
    return guard(OpenAI(), task.agent("coder"))


def read_lines(client, **request):
    with client.with_streaming_response.chat.completions.create(**request) as response:
        return list(response.iter_lines())


@pytest.mark.parametrize(
    "use",
    [
        lambda client: client.with_options(timeout=9).chat.completions.create(**HELLO),
        lambda client: client.copy().copy().chat.completions.create(**HELLO),
        lambda client: client.with_raw_response.chat.completions.create(**HELLO).parse(),
        lambda client: list(client.chat.completions.with_raw_response.create(**HELLO, stream=True).parse()),
        lambda client: read_lines(client, **HELLO),
        lambda client: read_lines(client, **HELLO, stream=True),
        lambda client: client.chat.completions.parse(**HELLO, response_format=Order),
        lambda client: client.responses.parse(model="m", input="Which order?", text_format=Order),
        lambda client: client.completions.create(model="m", prompt="Once"),
        lambda client: client.post("/chat/completions", body=HELLO, cast_to=object),
    ],
)
def test_no_way_of_calling_escapes_the_meter(client, task, provider, use):
    provider.script = lambda request: '{"id": "A17"}'
    use(client)
    assert [(line.model, line.tokens) for line in task.cost()] == [(MODEL, provider.billed)]


def test_the_original_client_stays_unmetered_and_a_second_guard_replaces_the_first(task, provider):
    plain = OpenAI()
    guard(guard(plain, task.agent("first")), task.agent("second")).chat.completions.create(**HELLO)
    plain.chat.completions.create(**HELLO)
    assert [(line.agent, line.tokens) for line in task.cost()] == [("second", sum(provider.bills[0]))]


async def test_azure_is_metered(task, provider):
    azure = AsyncAzureOpenAI(azure_endpoint=provider.url, api_key="none", api_version="1")
    await guard(azure, task.agent("coder")).with_options(timeout=9).chat.completions.create(**HELLO)
    assert task.status().tokens_spent == provider.billed > 0


def test_an_answer_that_does_not_parse_is_still_paid_for(client, task, provider):
    with pytest.raises(ValidationError):
        client.chat.completions.parse(**HELLO, response_format=Order)
    assert task.status().tokens_spent == provider.billed


@pytest.mark.parametrize("asked", [{}, {"stream_options": {"include_usage": True}}])
def test_a_stream_shows_the_same_chunks_with_and_without_the_guard(client, task, provider, asked):
    seen = [list(it.chat.completions.create(**HELLO, stream=True, **asked)) for it in (OpenAI(), client)]
    assert seen[0] == seen[1]
    assert task.status().tokens_spent == sum(provider.bills[1])


def test_a_caller_who_leaves_at_the_finish_reason_is_charged_exactly(client, task, provider):
    next(chunk for chunk in client.chat.completions.create(**HELLO, stream=True) if chunk.choices[0].finish_reason)
    assert task.status().tokens_spent == provider.billed


@pytest.mark.parametrize(("chunks", "closes"), [(0, False), (0, True), (1, False), (1, True)])
def test_an_abandoned_stream_is_settled(client, task, chunks, closes):
    stream = client.chat.completions.create(**HELLO, stream=True)
    assert task.status().held.tokens > 500
    for _ in range(chunks):
        next(stream)
    if closes:
        stream.close()
    else:
        del stream
    assert 0 < settled(task).tokens_spent < 100


async def test_an_async_stream_left_half_way_is_settled(task):
    async for _ in await guard(AsyncOpenAI(), task.agent("coder")).chat.completions.create(**HELLO, stream=True):
        break
    assert 0 < (await asyncio.to_thread(settled, task)).tokens_spent < 100


def test_a_stream_that_breaks_is_settled_for_what_came(client, task, provider):
    provider.breaks_after = 1
    with pytest.raises(Exception, match=r"Connection error|peer closed"):
        list(client.chat.completions.create(**HELLO, stream=True))
    assert 0 < settled(task).tokens_spent < 100


async def test_a_cancelled_call_is_charged_an_estimate(task, provider):
    provider.script = lambda request: hung_up.wait(20) and 500
    hung_up = threading.Event()
    call = asyncio.create_task(guard(AsyncOpenAI(), task.agent("coder")).chat.completions.create(**HELLO))
    await asyncio.to_thread(eventually, lambda: provider.requests)
    call.cancel()
    status = await asyncio.to_thread(settled, task)
    assert 0 < status.tokens_spent == status.estimated_tokens < 100
    hung_up.set()


async def test_calls_that_wait_for_room_on_a_sync_handle_leave_the_loop_free(sidecar, provider):
    task = sidecar.open_task(max_tokens=1_000)
    client = guard(AsyncOpenAI(), task.agent("coder"), wait=20)
    await asyncio.gather(*(client.chat.completions.create(**HELLO) for _ in range(10)))
    assert (len(provider.bills), task.status().tokens_spent) == (10, provider.billed)


def test_several_choices_are_all_held_for(sidecar, provider):
    client = guard(OpenAI(), sidecar.open_task(max_tokens=1_000).agent("coder"))
    client.chat.completions.create(**HELLO, n=2)
    assert 400 < provider.requests[0].cap < 500
    with pytest.raises(BudgetExceeded):
        client.chat.completions.create(**HELLO, n=4)


def test_each_attempt_that_times_out_is_charged_and_one_that_never_left_is_not(task, provider, dead_address):
    provider.script = lambda request: time.sleep(1) or "It is done."
    with pytest.raises(APITimeoutError):
        guard(OpenAI(timeout=0.2, max_retries=1), task.agent("slow")).chat.completions.create(**HELLO)
    with pytest.raises(APIConnectionError):
        guard(OpenAI(base_url=f"http://{dead_address}", max_retries=0), task.agent("lost")).chat.completions.create(
            **HELLO
        )
    settled(task)
    assert [(line.agent, line.estimated_tokens) for line in task.cost()] == [("slow", 2 * Chat(HELLO).tokens())]
    eventually(lambda: len(provider.bills) == 2)


def test_a_timeout_is_charged_though_the_caller_is_handling_a_rejection(task, provider):
    client = guard(OpenAI(timeout=0.2, max_retries=0), task.agent("coder"))
    provider.script = lambda request: 429 if len(provider.requests) == 1 else time.sleep(1) or "It is done."
    try:
        client.chat.completions.create(**HELLO)
    except RateLimitError:
        with pytest.raises(APITimeoutError):
            client.chat.completions.create(**HELLO)
    assert settled(task).estimated_tokens == Chat(HELLO).tokens()
    eventually(lambda: len(provider.bills) == 1)


def test_a_prediction_gets_no_cap_and_so_needs_room_for_the_longest_reply(sidecar, provider):
    asked = {"model": "gpt-4o", "messages": HELLO["messages"], "prediction": {"type": "content", "content": "Hi"}}
    guard(OpenAI(), sidecar.open_task(max_tokens=20_000).agent("coder")).chat.completions.create(**asked)
    with pytest.raises(BudgetExceeded):
        guard(OpenAI(), sidecar.open_task(max_tokens=10_000).agent("coder")).chat.completions.create(**asked)
    assert [request.caps for request in provider.requests] == [{}]


def test_a_strict_server_can_be_spared_the_request_for_usage(task, provider):
    list(guard(OpenAI(), task.agent("coder"), stream_usage=False).chat.completions.create(**HELLO, stream=True))
    assert ("stream_options" in provider.requests[0].body, settled(task).estimated_tokens > 0) == (False, True)


@pytest.mark.parametrize("stored", [{"previous_response_id": "response-1"}, {"conversation": {"id": "talk-1"}}])
def test_context_that_the_provider_stores_is_held_for_in_another_task(sidecar, provider, stored):
    provider.bill, first = Bill(150_000, 10), {"conversation": "talk-1"} if "conversation" in stored else {}
    guard(OpenAI(), sidecar.open_task(max_tokens=10**6).agent("a")).responses.create(model="m", input="Hi", **first)
    with pytest.raises(BudgetExceeded):
        guard(OpenAI(), sidecar.open_task(max_tokens=10_000).agent("b")).responses.create(
            model="m", input="Go", **stored
        )


def test_uncapped_calls_fan_out_under_a_small_budget(sidecar, provider):
    together = threading.Barrier(3, timeout=20)
    provider.script = lambda request: f"Number {together.wait()}."
    client = guard(OpenAI(), (task := sidecar.open_task(max_tokens=20_000)).agent("coder"))
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: client.responses.create(model="m", input="Hi"), range(12)))
    assert min(request.cap for request in provider.requests) >= 4_096
    assert (settled(task).tokens_spent, task.status().stops) == (provider.billed, ())


def test_a_call_made_while_an_uncapped_stream_is_open_has_room(sidecar, provider):
    client = guard(OpenAI(), (task := sidecar.open_task(max_tokens=20_000)).agent("coder"), wait=5)
    with client.responses.create(model="m", input="Hi", stream=True) as outer:
        client.responses.create(model="m", input="And you?")
        list(outer)
    assert settled(task).tokens_spent == provider.billed


def test_with_no_config_a_current_model_costs_real_money(start, provider):
    process, provider.bill = start(), Bill(1_000, 100, cached=2_000, model="gpt-5-2025-08-07")
    guard(OpenAI(), Client(process.address).open_task("job").agent("coder")).responses.create(model="gpt-5", input="Hi")
    assert "costing 0.0025 USD." in process.cli("cost", "job")  # at $1.25, $0.125 and $10 for a million


def test_a_text_completion_keeps_its_default_cap_and_is_held_for_each_prompt(sidecar, provider):
    client = guard(OpenAI(), sidecar.open_task(max_tokens=1_000).agent("coder"))
    client.completions.create(model="m", prompt="Once")
    assert provider.requests[0].cap is None
    with pytest.raises(BudgetExceeded):
        client.completions.create(model="m", prompt=["Once", "Twice"], max_tokens=300, best_of=2)


def test_a_stored_conversation_gets_advice_in_its_instructions(client, provider):
    provider.script = looping
    response = client.responses.create(model="m", input="Where is A17?")
    for _ in range(2):
        result = {
            "type": "function_call_output",
            "call_id": response.output[0].call_id,
            "output": "Order A17 is not found.",
        }
        provider.script = looping if len(provider.requests) < 2 else lambda request: "Done."
        response = client.responses.create(model="m", input=[result], previous_response_id=response.id)
    assert provider.requests[-1].body["instructions"].startswith("[Outrider]")
    assert provider.requests[-1].messages == [result]


def test_answers_are_messages_only_with_talks_to(sidecar, task, client):
    for _ in range(7):
        client.chat.completions.create(**HELLO)
    talker = guard(OpenAI(), task.agent("writer"), talks_to="critic")
    for _ in range(2):
        talker.chat.completions.create(**HELLO)
    with pytest.raises(Stopped, match="writer") as stop:
        talker.chat.completions.create(**HELLO)
    assert (stop.value.reason, stop.value.work, task.status().spent.turns) == ("repeat", "It is done.", 2)


def test_a_wrong_pairing_is_named(task):
    with pytest.raises(TypeError, match=r"task\.agent"):
        guard(OpenAI(), task)
    with pytest.raises(TypeError, match="expected an OpenAI"):
        guard(task.agent("coder"), OpenAI())


@pytest.mark.parametrize("page", ["index.md", "openai.md"])
def test_the_manuals_page_runs_and_prints_what_it_shows(page, start, provider, monkeypatch):
    manual.follow(page, start, provider, monkeypatch)
