import asyncio

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core.models import UserMessage
from autogen_ext.models.anthropic import AnthropicChatCompletionClient
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.ollama import OllamaChatCompletionClient
from autogen_ext.models.openai import OpenAIChatCompletionClient
from pydantic import BaseModel, ValidationError

from outrider import Client
from outrider.adapters.autogen import OutriderTermination, board_tools, guard
from tests.adapters import manual
from tests.adapters.billing import Billing
from tests.adapters.contract import Capping, Contract, Example, find_order, looking_up, looping, spending
from tests.adapters.provider import Bill, Call

pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore:Resolved model mismatch")]


def assistant(name, agent, cap=500, options=None, **fields):
    client = OpenAIChatCompletionClient(model="gpt-4.1", **({"max_tokens": cap} if cap else {}))
    return AssistantAgent(name, guard(client, agent, **options or {}) if agent else client, **fields)


def team_of(task, guarded=True, **fields):
    members = [assistant(name, task.agent(name) if guarded else None, **fields) for name in ("writer", "critic")]
    return RoundRobinGroupChat(members, termination_condition=MaxMessageTermination(20) | OutriderTermination(task))


@pytest.fixture(params=[False, True], ids=["whole", "stream"])
def run(request):
    def one(agent, prompt, tools=None, cap=500, **options):
        fields = {
            "tools": board_tools(agent, locks=tools == "locks") if tools else [find_order],
            "max_tool_iterations": 20,
        }
        coder = assistant("coder", agent, cap, options, model_client_stream=request.param, **fields)
        return asyncio.run(coder.run(task=prompt)).messages[-1].to_text()

    return one


class TestContract(Contract, Capping):
    pass


class TestBilling(Billing):
    @pytest.fixture(params=["chat", "messages"])
    def api(self, request, monkeypatch):
        if request.param == "messages":
            monkeypatch.setitem(globals(), "OpenAIChatCompletionClient", claude)
        return request.param


def claude(model, **fields):
    return AnthropicChatCompletionClient(model="claude-3-7-sonnet-20250219", **fields)


async def test_a_cache_hides_neither_the_model_nor_a_call_and_its_hits_are_free(sidecar, provider):
    provider.bill, task = Bill(30_000, 1_000), sidecar.open_task(max_tokens=10**7, max_cost_micros=100_000)
    client = guard(ChatCompletionCache(OpenAIChatCompletionClient(model="gpt-4.1")), task.agent("coder"))
    for text in "aabbcdef":
        await client.create([UserMessage(content=text, source="user")])
    assert (len(provider.bills), task.status().spent.cost_micros) == (3, 102_000)


async def test_an_answer_that_does_not_fit_its_schema_is_charged(task, provider):
    class Order(BaseModel):
        id: str

    client = guard(OpenAIChatCompletionClient(model="gpt-4.1"), task.agent("coder"))
    with pytest.raises(ValidationError):
        await client.create([UserMessage(content="Which?", source="user")], json_output=Order)
    assert task.status().tokens_spent == provider.billed > 0


class TestExample(Example):
    @pytest.fixture
    def example(self):
        return "autogen_team.py"


async def test_a_team_that_only_thanks_itself_is_warned_and_then_ended(sidecar, provider):
    task = sidecar.open_task(max_turns=100)
    provider.script = lambda request: "Thank you very much, you are welcome!"
    result = await team_of(task).run(task="Write a poem.")
    assert result.stop_reason.startswith("Stopped by Outrider")
    assert (task.status().state, task.status().tokens_spent) == ("suspended", provider.billed)
    assert len(result.messages) < 10
    assert any("[Outrider]" in request.text for request in provider.requests)


async def test_new_requests_may_all_get_the_same_answer(sidecar):
    task = sidecar.open_task(max_turns=100)
    for request in ("Write a poem.", "Book the hall.", "Order the cake.", "Invite the choir.", "Pay the florist."):
        ending = OutriderTermination(task) | MaxMessageTermination(2)
        team = RoundRobinGroupChat([assistant("clerk", task.agent("clerk"))], termination_condition=ending)
        assert (await team.run(task=request)).stop_reason.startswith("Maximum number of messages")


async def test_under_talk_rules_a_team_is_ended_for_its_loop_and_not_for_talking(start, provider):
    task = Client(start("{talk: supervisor_only, supervisor: boss}").address).open_task(max_turns=100)
    assert (await team_of(task).run(task="Write a poem.")).stop_reason.startswith("Stopped by Outrider (repeat)")


@pytest.mark.parametrize(("own", "sent"), [({}, 4_096), ({"num_predict": 300}, 300), ({"num_predict": -1}, 4_096)])
async def test_ollama_is_capped_under_its_own_name_for_it(sidecar, provider, own, sent):
    task = sidecar.open_task(max_tokens=6_000)
    client = OllamaChatCompletionClient(model="llama3.2", host=provider.url, options={"seed": 1, **own})
    provider.script = lambda request: 400
    with pytest.raises(Exception, match="scripted failure"):
        await guard(client, task.agent("coder")).create([UserMessage(content="Hello", source="user")])
    assert provider.requests[0].body["options"] == {"seed": 1, "num_predict": sent}


async def test_a_refused_reservation_ends_the_team_which_can_run_again_with_more_room(sidecar, provider):
    team = team_of(task := sidecar.open_task(max_tokens=10, max_turns=2))
    assert (await team.run(task="Write a poem.")).stop_reason.startswith("Stopped by Outrider (token_limit)")
    task.raise_limits(tokens=9_000)
    assert (await team.run(task="Try again.")).stop_reason.startswith("Stopped by Outrider (turn_limit)")
    assert task.status().tokens_spent == provider.billed > 0


@pytest.mark.parametrize("guarded", [False, True])
async def test_a_teams_tool_calls_are_counted_once_and_take_no_turn(task, provider, guarded):
    provider.script = lambda request: Call("find_order", {"order": f"B{len(provider.requests)}"})
    result = await team_of(task, guarded, tools=[find_order]).run(task="Find them all.")
    assert result.stop_reason.startswith("Maximum number of messages")
    assert (task.status().spent.tool_calls, task.status().spent.turns or 0) == (19, 0)


async def test_the_termination_alone_stops_a_loop_of_tool_calls(task, provider):
    provider.script = looping
    result = await team_of(task, False, tools=[find_order]).run(task="Find it.")
    assert result.stop_reason.startswith("Stopped by Outrider (repeat)")


async def test_an_agent_used_as_a_tool_spends_from_the_same_task(task, provider):
    finder = assistant("finder", task.agent("finder"), tools=[find_order])
    provider.script = lambda it: Call("finder", {"task": "Find A17"}) if "finder" in it.tools else looking_up("A17")(it)
    await assistant("lead", task.agent("lead"), tools=[AgentTool(finder)]).run(task="Where is A17?")
    assert (task.status().tokens_spent, spending(task)) == (provider.billed, {"lead", "finder"})


def test_the_manuals_page_runs_and_prints_what_it_shows(start, provider, monkeypatch):
    manual.follow("autogen.md", start, provider, monkeypatch)
