import asyncio
import contextlib

import pytest
from agents import Agent, AgentsException, ModelSettings, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from agents.models.multi_provider import MultiProvider
from agents.run import ModelInputData
from openai import AsyncAzureOpenAI, AsyncOpenAI
from pydantic import BaseModel

from outrider import Client
from outrider.adapters import Stopped
from outrider.adapters import openai as plain
from outrider.adapters.openai_agents import board_tools, guard
from tests.adapters import manual
from tests.adapters.billing import Billing
from tests.adapters.contract import ANSWER, Capping, Contract, Example, find_order, looping, passing_on, spending
from tests.adapters.provider import Bill, Call

pytestmark = pytest.mark.integration


class Order(BaseModel):
    id: str


def config_of(**fields):
    """With a client of its own, since the SDK's shared one belongs to the first loop that used it."""
    return RunConfig(model_provider=MultiProvider(openai_client=AsyncOpenAI()), **fields)


async def output_of(agent, prompt, config, streams=False):
    if not streams:
        result = await Runner.run(agent, prompt, run_config=config)
    else:
        async for _ in (result := Runner.run_streamed(agent, prompt, run_config=config)).stream_events():
            pass
    assert "[Outrider]" not in str(result.to_input_list())
    return result.final_output


@pytest.fixture(params=["name-whole", "name-stream", "object-whole", "object-stream"])
def run(request):
    kind, form = request.param.split("-")

    def one(agent, prompt, tools=None, cap=500, **options):
        model = "m" if kind == "name" else OpenAIChatCompletionsModel("m", AsyncOpenAI())
        tools = board_tools(agent, locks=tools == "locks") if tools else [function_tool(find_order)]
        coder = Agent("coder", model=model, tools=tools, model_settings=ModelSettings(max_tokens=cap))
        config = guard(config_of(), agent, **options) if agent else config_of()
        return asyncio.run(output_of(coder, prompt, config, form == "stream"))

    return one


class TestContract(Contract, Capping):
    pass


class TestBilling(Billing):
    @pytest.fixture
    def api(self, request):
        return "responses" if request.node.callspec.params["run"].startswith("name") else "chat"


async def test_retrying_a_reply_that_the_sdk_raises_at_ends_at_the_limit(sidecar, provider):
    provider.bill, task = Bill(30_000, 1_000, is_cut=True), sidecar.open_task(max_tokens=10**7, max_cost_micros=100_000)
    for _ in range(10):
        with contextlib.suppress(AgentsException):
            await output_of(Agent("coder", model="m"), "Hello", guard(config_of(), task))
    assert (len(provider.bills), task.status().spent.cost_micros) == (3, 102_000)


@pytest.mark.parametrize("extra", ["extra_args", "extra_body"])
@pytest.mark.parametrize("own", [300, 50_000])
async def test_a_cap_in_extra_settings_gets_no_second_one(task, provider, extra, own):
    settings = ModelSettings(**{extra: {"max_completion_tokens": own}})
    coder = Agent("coder", model=OpenAIChatCompletionsModel("m", AsyncOpenAI()), model_settings=settings)
    await output_of(coder, "Hello", guard(config_of(), task))
    assert list(provider.requests[0].caps) == ["max_completion_tokens"]
    assert min(own, 9_000) <= provider.requests[0].cap <= min(own, 20_000)


@pytest.mark.parametrize(
    ("model", "field"), [("llama", "max_tokens"), ("o3", "max_completion_tokens"), (None, "max_completion_tokens")]
)
async def test_a_cap_goes_in_the_field_that_the_model_takes(task, provider, model, field):
    client = (
        AsyncOpenAI()
        if model
        else AsyncAzureOpenAI(azure_endpoint=provider.url, api_key="none", api_version="2025-04-01")
    )
    await output_of(
        Agent("coder", model=OpenAIChatCompletionsModel(model or "prod", client)), "Hi", guard(config_of(), task)
    )
    assert list(provider.requests[0].caps) == [field]


class TestExample(Example):
    @pytest.fixture
    def example(self):
        return "agents_sdk.py"


@pytest.mark.parametrize("streams", [False, True])
async def test_an_agent_used_as_a_tool_is_charged_and_stopped_with_its_caller(task, provider, streams):
    finder = Agent("finder", model=OpenAIChatCompletionsModel("m", AsyncOpenAI()), tools=[function_tool(find_order)])
    lead = Agent("lead", model="m", tools=[finder.as_tool("ask", "Asks the finder.")])
    provider.script = lambda it: Call("ask", {"input": "Find A17"}) if "ask" in it.tools else looping(it)
    assert (await output_of(lead, "Where is A17?", guard(config_of(), task), streams)).startswith("Stopped by Outrider")
    assert (len(provider.bills), task.status().tokens_spent) == (4, provider.billed)
    assert spending(task) == {"lead", "finder"}


async def test_agents_that_hand_off_to_each_other_for_ever_are_stopped(sidecar, provider):
    task, sales = sidecar.open_task(max_turns=100), Agent("sales", model="m")
    sales.handoffs = [Agent("billing", model="m", handoffs=[sales])]
    provider.script = lambda request: Call(request.tools[0], {})
    assert (await output_of(sales, "I want a refund.", guard(config_of(), task))).startswith("Stopped by Outrider")
    assert (task.status().state, spending(task)) == ("suspended", {"sales", "billing"})
    assert len(provider.bills) < 10


async def test_a_hand_off_that_the_talk_rules_forbid_is_not_made(start, provider):
    task = Client(start("talk: supervisor_only\nsupervisor: boss").address).open_task()
    triage = Agent("triage", model="m", handoffs=[Agent("support", model="m")])
    provider.script = passing_on(looping)
    result = await Runner.run(triage, "Hello", run_config=guard(config_of(), task))
    assert (result.final_output.startswith("Stopped by Outrider (talk)"), result.last_agent) == (True, triage)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("model", [None, "gpt-5", "openai/gpt-5", "gpt-4.1"])
async def test_the_model_gets_the_same_request_with_its_default_settings(sidecar, provider, model, streams):
    task = sidecar.open_task(max_tokens=10**7)

    def shorten(data):
        return ModelInputData(data.model_data.input, "Be brief.")

    config = config_of(call_model_input_filter=shorten)
    for each in (config, guard(guard(config, task), task)):
        await output_of(Agent("coder", model=model), "Hello", each, streams)
    assert provider.requests[0].body == provider.requests[1].body
    assert task.status().tokens_spent == sum(provider.bills[1])


async def test_a_guarded_client_inside_a_guarded_run_is_charged_once(task, provider):
    provider.script = lambda request: ANSWER
    model = OpenAIChatCompletionsModel("m", plain.guard(AsyncOpenAI(), task.agent("inner")))
    for streams in (False, True):
        await output_of(Agent("coder", model=model), "Hello", guard(config_of(), task), streams)
    assert (task.status().tokens_spent, spending(task)) == (provider.billed, {"coder"})


async def test_an_agent_with_an_output_type_raises_when_stopped(sidecar):
    with pytest.raises(Stopped, match="cannot afford"):
        await output_of(Agent("coder", output_type=Order), "Hi", guard(config_of(), sidecar.open_task(max_tokens=9)))


def test_the_manuals_page_runs_and_prints_what_it_shows(start, provider, monkeypatch):
    manual.follow("openai-agents.md", start, provider, monkeypatch)
