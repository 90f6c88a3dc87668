import asyncio
import threading

import pytest
from anthropic import AsyncAnthropic
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from openai import DefaultAsyncHttpxClient
from pydantic import BaseModel

from outrider.adapters import Stopped
from outrider.adapters.langchain import OutriderMiddleware, board_tools, guard
from outrider.adapters.langchain._messages import prompt_of
from tests.adapters import manual
from tests.adapters.billing import Billing
from tests.adapters.contract import ANSWER, Capping, Contract, Example, find_order, looping, settled, spending
from tests.adapters.provider import Bill, Call
from tests.support import eventually

pytestmark = pytest.mark.integration


class Order(BaseModel):
    id: str


def chat_model(cap=500):
    return ChatOpenAI(model="m", max_tokens=cap, stream_usage=True, http_async_client=DefaultAsyncHttpxClient())


def graph_of(model, tools=(find_order,), mode="sync", **compiling):
    def call(state):
        if mode == "stream":
            first, *rest = model.stream(state["messages"])
            return {"messages": [first + rest]}
        return {"messages": [model.invoke(state["messages"])]}

    async def acall(state):
        if mode == "astream":
            first, *rest = [chunk async for chunk in model.astream(state["messages"])]
            return {"messages": [first + rest]}
        return {"messages": [await model.ainvoke(state["messages"])]}

    model = model.bind_tools(tools)
    builder = StateGraph(MessagesState).add_node("model", acall if mode.startswith("a") else call)
    builder.add_node("tools", ToolNode(tools)).add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile(**compiling)


def output_of(graph, prompt, mode="sync"):
    given = {"messages": [prompt]}
    state = asyncio.run(graph.ainvoke(given)) if mode.startswith("a") else graph.invoke(given)
    assert not any("[Outrider]" in message.text for message in state["messages"])
    return state["__interrupt__"][0].value["text"] if "__interrupt__" in state else state["messages"][-1].text


@pytest.fixture(params=["agent-sync", "agent-async", "model-sync", "model-async", "model-stream", "model-astream"])
def run(request):
    kind, mode = request.param.split("-")

    def one(agent, prompt, tools=None, cap=500, **options):
        model, tools = chat_model(cap), board_tools(agent, locks=tools == "locks") if tools else [find_order]
        if kind == "agent":
            graph = create_agent(model, tools, middleware=[OutriderMiddleware(agent, **options)] if agent else [])
        else:
            graph = graph_of(guard(model, agent, **options) if agent else model, tools, mode)
        return output_of(graph, prompt, mode)

    return one


class TestContract(Contract, Capping):
    pass


class TestBilling(Billing):
    @pytest.fixture(params=["chat", "responses", "messages"])
    def api(self, request, monkeypatch):
        def model(cap=500):
            if request.param == "messages":
                claude = ChatAnthropic(model="claude-opus-4-6", max_tokens=cap)
                vars(claude)["_async_client"] = (
                    AsyncAnthropic()
                )  # the shared one belongs to the first loop that used it
                return claude
            own = {"use_responses_api": request.param == "responses", "http_async_client": DefaultAsyncHttpxClient()}
            return ChatOpenAI(model="m", max_tokens=cap, **own)

        monkeypatch.setitem(globals(), "chat_model", model)
        return request.param


def test_claudes_own_maximum_is_lowered_to_what_fits(sidecar, provider):
    model = guard(ChatAnthropic(model="claude-opus-4-6"), sidecar.open_task(max_tokens=50_000).agent("coder"))
    assert model.invoke("hi").text == "It is done."
    assert 49_000 < provider.requests[0].cap < 50_000


@pytest.mark.parametrize("is_cut", [False, True])
def test_an_answer_that_does_not_fit_its_schema_is_charged(task, provider, is_cut):
    provider.bill = Bill(300, 50, is_cut=is_cut)
    with pytest.raises(Exception, match=r"length limit|Order"):
        guard(chat_model(), task.agent("coder")).with_structured_output(Order).invoke("Which?")
    assert settled(task).tokens_spent == 350


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_a_guarded_graph_that_streams_without_usage_is_capped_and_charged_exactly(sidecar, provider, mode):
    task, model = (
        sidecar.open_task(max_tokens=6_000),
        ChatOpenAI(model="m", http_async_client=DefaultAsyncHttpxClient()),
    )
    graph, given = guard(graph_of(model, mode=mode), task.agent("coder")), {"messages": ["Hello"]}
    assert (
        [it async for it in graph.astream(given, stream_mode="messages")]
        if mode == "async"
        else list(graph.stream(given, stream_mode="messages"))
    )
    assert (provider.requests[0].cap, settled(task).tokens_spent) == (4_096, provider.billed)


def test_a_reply_from_the_cache_is_free(task, provider):
    model = guard(ChatOpenAI(model="m", max_tokens=500, cache=InMemoryCache()), task.agent("coder"))
    assert model.invoke("Hello").text == model.invoke("Hello").text
    assert (len(provider.bills), settled(task).tokens_spent) == (1, provider.billed)


@pytest.mark.parametrize("kind", ["tool", "middleware", "graph"])
@pytest.mark.parametrize("meanwhile", ["nothing", "cancel", "pause"])
def test_a_tool_that_waited_for_a_person_is_judged_again_and_the_wait_takes_no_time(sidecar, provider, kind, meanwhile):
    task, thread, paid = sidecar.open_task(max_time=100), {"configurable": {"thread_id": "1"}}, []

    def pay() -> str:
        """Pays."""
        paid.append(kind == "middleware" or interrupt("Pay?"))
        return "Paid."

    provider.script = lambda request: ANSWER if request.results else Call("pay", {})
    if kind == "graph":
        graph = guard(graph_of(chat_model(), [pay], checkpointer=InMemorySaver()), task.agent("coder"), wait=0.1)
    else:
        asking = [HumanInTheLoopMiddleware({"pay": True})] * (kind == "middleware")
        middleware = [*asking, OutriderMiddleware(task.agent("coder"), wait=0.1)]
        graph = create_agent(chat_model(), [pay], middleware=middleware, checkpointer=InMemorySaver())
    assert graph.invoke({"messages": ["Pay."]}, thread)["__interrupt__"]
    waiting = task.status().spent.time
    assert task.status().spent.time == waiting
    {"nothing": task.status, "cancel": task.cancel, "pause": sidecar.pause}[meanwhile]()
    state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)
    assert (len(paid), "Stopped by Outrider" in str(state)) == ((1, False) if meanwhile == "nothing" else (0, True))
    assert meanwhile != "nothing" or task.status().spent.time > waiting


class TestExample(Example):
    @pytest.fixture(params=["langchain_agent.py", "langgraph_graph.py"])
    def example(self, request):
        return request.param


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("own_middleware", [False, True])
def test_an_agent_inside_a_tool_is_charged_once_and_stopped_with_its_caller(task, provider, mode, own_middleware):
    middleware = [OutriderMiddleware(task.agent("finder"))] * own_middleware
    inner = create_agent(chat_model(), [find_order], middleware=middleware, name="finder")

    def ask(question: str) -> str:
        """Asks the finder."""
        return inner.invoke({"messages": [question]})["messages"][-1].text

    provider.script = lambda it: Call("ask", {"question": "Find A17"}) if "ask" in it.tools else looping(it)
    outer = create_agent(chat_model(), [ask], middleware=[OutriderMiddleware(task.agent("lead"))])
    assert output_of(outer, "Where is A17?", mode).startswith("Stopped by Outrider")
    assert (len(provider.bills), task.status().tokens_spent) == (4, provider.billed)
    assert spending(task) == {"lead", "finder"}


@pytest.mark.parametrize("mode", ["sync", "async", "stream", "astream"])
@pytest.mark.parametrize("guards_model", [False, True])
def test_a_guarded_graph_meters_and_stops_its_subgraphs(task, provider, mode, guards_model):
    provider.script = looping
    inner = graph_of(guard(chat_model(), task.agent("coder")) if guards_model else chat_model(), mode=mode)
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile()
    assert output_of(guard(outer, task.agent("coder")), "Where?", mode).startswith("Stopped by Outrider (repeat)")
    assert (len(provider.bills), settled(task).tokens_spent) == (3, provider.billed)


async def test_a_guarded_graph_is_metered_beside_the_callers_callbacks_and_in_every_kind_of_stream(task, provider):
    graph, given = guard(graph_of(chat_model(), mode="async"), task.agent("coder")), {"messages": ["Hello"]}
    await graph.ainvoke(given, {"callbacks": [BaseCallbackHandler()]})
    assert [part async for part in graph.astream(given, stream_mode="messages")]
    assert [event async for event in graph.astream_events(given)]
    assert (len(provider.bills), settled(task).tokens_spent) == (3, provider.billed)


def test_a_guarded_model_inside_the_middleware_is_charged_once(task, provider):
    coder = task.agent("coder")
    output_of(guard(create_agent(guard(chat_model(), coder), middleware=[OutriderMiddleware(coder)]), coder), "Hello")
    assert settled(task).tokens_spent == provider.billed > 0


async def test_a_guarded_graph_is_enforced_in_a_sync_run_on_a_loops_thread(sidecar, provider):
    graph = guard(graph_of(chat_model()), sidecar.open_task(max_tokens=10).agent("coder"))
    assert output_of(graph, "Hello").startswith("Stopped by Outrider (token_limit)")
    assert provider.requests == []


async def test_many_waiting_runs_of_a_guarded_graph_do_not_starve_those_that_hold_the_room(sidecar, provider):
    graph = guard(graph_of(chat_model(), mode="async"), sidecar.open_task(max_tokens=1_500).agent("coder"), wait=30)
    states = await asyncio.gather(*(graph.ainvoke({"messages": ["Hello"]}) for _ in range(25)))
    assert {state["messages"][-1].text for state in states} == {"It is done."}


def test_a_stopped_graph_goes_on_from_its_checkpoint_once_it_has_room(sidecar, provider):
    task, thread = sidecar.open_task(max_tokens=10), {"configurable": {"thread_id": "1"}}
    graph = graph_of(guard(chat_model(), task.agent("coder")), checkpointer=InMemorySaver())
    assert graph.invoke({"messages": ["Hello"]}, thread)["__interrupt__"][0].value["outrider_stop"] == "token_limit"
    task.raise_limits(tokens=5_000)
    assert graph.invoke(None, thread)["messages"][-1].text == "It is done."


def test_an_agent_with_structured_output_ends_when_stopped(sidecar):
    middleware = OutriderMiddleware(sidecar.open_task(max_tokens=10).agent("coder"))
    agent = create_agent(chat_model(), response_format=ToolStrategy(Order), middleware=[middleware])
    state = agent.invoke({"messages": ["Which order?"]}, {"recursion_limit": 5})
    assert state["messages"][-1].response_metadata == {"outrider_stop": "token_limit"}


async def test_parallel_prompts_may_all_get_the_same_structured_answer(task, provider):
    provider.script = lambda request: Call("Order", {"id": "A17"})
    model = guard(chat_model(), task.agent("coder")).with_structured_output(Order, method="function_calling")
    assert await model.abatch([f"Which order is in letter {number}?" for number in range(12)]) == [Order(id="A17")] * 12


def test_outside_a_graph_a_guarded_model_raises_and_generate_is_metered(sidecar, provider):
    model = guard(chat_model(), (task := sidecar.open_task(max_tokens=700)).agent("coder"))
    provider.output_tokens = 500
    model.generate([model._convert_input("Hello").to_messages()])
    with pytest.raises(Stopped, match="cannot afford"):
        model.invoke("Hello")
    assert task.status().tokens_spent == provider.billed


def test_an_abandoned_stream_is_settled(task):
    next(guard(chat_model(), task.agent("coder")).stream("Hello"))
    assert 0 < settled(task).tokens_spent < 100


@pytest.mark.parametrize("kind", ["middleware", "graph"])
async def test_a_cancelled_run_is_charged_an_estimate(task, provider, kind):
    provider.script = lambda request: hung_up.wait(20) and ANSWER
    hung_up, coder = threading.Event(), task.agent("coder")
    agent = create_agent(chat_model(), middleware=[OutriderMiddleware(coder)] * (kind == "middleware"))
    call = asyncio.create_task((guard(agent, coder) if kind == "graph" else agent).ainvoke({"messages": ["Hello"]}))
    await asyncio.to_thread(eventually, lambda: provider.requests)
    call.cancel()
    status = await asyncio.to_thread(settled, task)
    assert 0 < status.tokens_spent == status.estimated_tokens < 500
    hung_up.set()


def test_the_manuals_page_runs_and_prints_what_it_shows(start, provider, monkeypatch):
    manual.follow("langchain.md", start, provider, monkeypatch)


def test_results_that_a_server_tool_waits_for_take_no_advice_and_an_instruction_after_them_is_no_news():
    turn = AIMessage([{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}])
    prompt = prompt_of([turn, ToolMessage("Found.", tool_call_id="c"), SystemMessage("It is noon.")], {})
    assert (prompt.takes_advice, prompt.news) == (False, None)
