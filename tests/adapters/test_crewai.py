import asyncio

import pytest
from crewai import LLM, Agent, BaseLLM, Crew, Process, Task
from crewai.tools import tool
from pydantic import BaseModel

from outrider.adapters import Stopped
from outrider.adapters.crewai import board_tools, guard
from tests.adapters import manual
from tests.adapters.billing import Billing
from tests.adapters.contract import ANSWER, Capping, Contract, Example, find_order, looping, passing_on, spending
from tests.adapters.provider import Bill

pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

MODELS = {"chat": "gpt-4.1", "messages": "anthropic/claude-sonnet-4-6"}


class Order(BaseModel):
    id: str


def member(role, llm=None, **fields):
    return Agent(
        role=role, goal="Help", backstory="You help.", llm=llm or LLM(model="gpt-4.1", max_tokens=500), **fields
    )


def crew_of(agent, *prompts, **fields):
    return Crew(
        agents=[agent], tasks=[Task(description=it, expected_output="A line", agent=agent, **fields) for it in prompts]
    )


@pytest.fixture
def api():
    return "chat"


@pytest.fixture(params=["sync", "async", "stream"])
def run(request, api):
    def one(agent, prompt, tools=None, cap=500, **options):
        llm = LLM(model=MODELS[api], max_tokens=cap, stream=request.param == "stream")
        crew = crew_of(
            member("coder", llm, tools=board_tools(agent, locks=tools == "locks") if tools else [tool(find_order)]),
            prompt,
        )
        crew = guard(crew, agent, **options) if agent else crew
        return (asyncio.run(crew.akickoff()) if request.param == "async" else crew.kickoff()).raw

    return one


class TestContract(Contract, Capping):
    pass


class TestBilling(Billing):
    @pytest.fixture(params=MODELS)
    def api(self, request):
        return request.param


def test_claudes_own_maximum_is_lowered_to_what_fits(sidecar, provider):
    llm = LLM(model="anthropic/claude-opus-4-6", stream=True)
    assert guard(llm, sidecar.open_task(max_tokens=50_000)).call("hi") == "It is done."
    assert 49_000 < provider.requests[0].cap < 50_000


def test_an_answer_that_does_not_fit_its_schema_is_charged(task, provider):
    with pytest.raises(ValueError, match="Order"):
        guard(LLM(model="gpt-4.1"), task).call("Which?", response_model=Order)
    assert task.status().tokens_spent == provider.billed > 0


def test_bedrock_is_capped_and_charged_its_own_counts(sidecar, provider, monkeypatch):
    for name, value in {"ENDPOINT_URL": provider.url, "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    provider.bill, task = Bill(2_000, 1_000, cached=700, written=300), sidecar.open_task(max_tokens=6_000)
    llm = LLM(
        model="bedrock/amazon.nova-pro-v1:0",
        aws_access_key_id="none",
        aws_secret_access_key="none",
        region_name="us-east-1",
    )
    assert guard(llm, task).call("Hello") == "It is done."
    assert provider.requests[0].caps == {"maxTokens": 4_096}
    assert [(it.tokens, it.cached_tokens, it.estimated_tokens) for it in task.cost()] == [(4_000, 700, 0)]


@pytest.mark.parametrize(("model", "field"), [("gpt-4o", "max_tokens"), ("o3", "max_completion_tokens")])
def test_azure_is_sent_its_cap(sidecar, provider, model, field):
    llm = guard(
        LLM(model=f"azure/{model}", endpoint=provider.url, api_key="none"), task := sidecar.open_task(max_tokens=6_000)
    )
    assert llm.call("Hello") == "It is done."
    assert (provider.requests[0].caps, task.status().tokens_spent) == ({field: 4_096}, provider.billed)


class TestExample(Example):
    @pytest.fixture
    def example(self):
        return "crewai_crew.py"


def test_a_manager_and_those_it_delegates_to_share_the_budget(task, provider):
    provider.script = passing_on(lambda request: ANSWER if request.results else looping(request))
    crew = Crew(
        agents=[member("support", tools=[tool(find_order)])],
        tasks=[Task(description="Where is A17?", expected_output="A line")],
        process=Process.hierarchical,
        manager_llm="gpt-4.1",
    )
    result = guard(crew, task).kickoff()
    assert (result.raw, spending(task)) == (ANSWER, {"Crew Manager", "support"})
    assert task.status().tokens_spent == provider.billed == result.token_usage.total_tokens


def test_delegating_the_same_work_for_ever_is_stopped(task, provider):
    delegate = passing_on(looping)
    provider.script = lambda request: delegate(type(request)({**request.body, "messages": request.messages[:1]}))
    lead = member("lead", allow_delegation=True)
    crew = Crew(
        agents=[lead, member("support")], tasks=[Task(description="Find", expected_output="A line", agent=lead)]
    )
    assert guard(crew, task).kickoff().raw.startswith("Stopped by Outrider (repeat)")


def test_a_loop_of_tools_called_in_text_is_stopped(task, provider, monkeypatch):
    llm = LLM(model="gpt-4.1", max_tokens=500)
    monkeypatch.setattr(type(llm), "supports_function_calling", lambda self: False)
    provider.script = lambda request: 'Thought: look\nAction: find_order\nAction Input: {"order": "A17"}'
    output = guard(crew_of(member("coder", llm, tools=[tool(find_order)]), "Where is A17?"), task).kickoff().raw
    assert (output.startswith("Stopped by Outrider (repeat)"), len(provider.bills)) == (True, 3)
    assert output.endswith("Order A17 left the warehouse on Monday.")


def test_a_stopped_crew_keeps_the_tasks_that_it_finished(sidecar, provider):
    provider.output_tokens = 500
    result = guard(crew_of(member("coder"), "Plan", "Build", "Ship"), sidecar.open_task(max_tokens=1_000)).kickoff()
    assert result.tasks_output[0].raw == "It is done."
    assert result.raw.startswith("Stopped by Outrider (token_limit)")
    assert result.raw.endswith("The work so far:\nIt is done.")


def test_a_task_with_an_output_type_raises_when_stopped(sidecar):
    with pytest.raises(Stopped, match="cannot afford"):
        guard(crew_of(member("coder"), "Which?", output_pydantic=Order), sidecar.open_task(max_tokens=9)).kickoff()


def test_copies_of_a_crew_stay_guarded_and_guarding_again_moves_it(sidecar, provider):
    crew, first, second = crew_of(member("coder"), "Find {order}"), sidecar.open_task(), sidecar.open_task()
    guard(crew, first).kickoff_for_each([{"order": "A17"}, {"order": "B20"}])
    guard(crew, second).kickoff({"order": "C3"})
    spent = [task.status().tokens_spent for task in (first, second)]
    assert spent == [sum(map(sum, provider.bills[:2])), sum(provider.bills[2])]


async def test_a_guarded_llm_is_metered_in_direct_calls(task, provider):
    llm = guard(LLM(model="gpt-4.1"), task.agent("coder"))
    assert [llm.call("Hello"), await llm.acall("Hello")] == ["It is done."] * 2
    assert (task.status().tokens_spent, spending(task)) == (provider.billed, {"coder"})


def test_a_custom_llm_sees_its_cap_and_keeps_its_state(sidecar):
    task = sidecar.open_task(max_tokens=6_000)

    class Counting(BaseLLM):
        calls: int = 0

        def call(self, messages, *_, **__):
            self.calls += 1
            return f"{self.calls} of {self.max_tokens}"

    llm = guard(Counting(model="m"), task)
    assert [llm.call("Hello"), llm.call("Hello"), llm.max_tokens] == ["1 of 4096", "2 of 4096", None]
    llm.max_tokens = 9
    assert llm.call("Hello") == "3 of 9"


def test_the_default_planner_is_metered(task, provider):
    plans = '{"list_of_plans_per_task": [{"task_number": 1, "task": "Find", "plan": "Look."}]}'
    provider.script = lambda request: plans if "list_of_plans" in request.text else ANSWER
    crew = crew_of(member("coder"), "Find")
    crew.planning = True
    assert guard(crew, task).kickoff().raw == ANSWER
    assert (task.status().tokens_spent, len(spending(task))) == (provider.billed, 2)


def test_the_manuals_page_runs_and_prints_what_it_shows(start, provider, monkeypatch):
    manual.follow("crewai.md", start, provider, monkeypatch)
