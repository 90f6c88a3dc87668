"""One model call in each framework, guarded if there is an `agent`. Each imports its own: only one is installed."""

import itertools

from tests.adapters.provider import MODEL, Call

PROMPT = "Review this function, and say what could go wrong with it. " * 35  # 2 kB
MESSAGES = [{"role": "user", "content": PROMPT}]


def openai_client(agent, asynchronous=False):
    from openai import AsyncOpenAI, OpenAI

    from outrider.adapters.openai import guard

    client = AsyncOpenAI() if asynchronous else OpenAI()
    return (guard(client, agent) if agent else client).chat.completions


def openai(agent, provider):
    completions = openai_client(agent)
    return lambda: completions.create(model="m", messages=MESSAGES, max_tokens=500)


def openai_async(agent, provider):
    completions = openai_client(agent, asynchronous=True)

    async def call():
        await completions.create(model="m", messages=MESSAGES, max_tokens=500)

    return call


def openai_tool_step(agent, provider):
    completions, history, orders = openai_client(agent), list(MESSAGES), itertools.count(10_000)

    def call():
        provider.script = lambda request: Call("find_order", {"order": next(orders)})
        message = completions.create(model="m", messages=history, max_tokens=500).choices[0].message
        (asked,) = message.tool_calls
        history[1:] = [message, {"role": "tool", "tool_call_id": asked.id, "content": asked.function.arguments}]

    return call


def anthropic(agent, provider):
    from anthropic import Anthropic

    from outrider.adapters.anthropic import guard

    client = guard(Anthropic(), agent) if agent else Anthropic()
    return lambda: client.messages.create(model="m", messages=MESSAGES, max_tokens=500)


def langchain(agent, provider):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from outrider.adapters.langchain import OutriderMiddleware

    graph = create_agent(ChatOpenAI(model="m", max_tokens=500), middleware=[OutriderMiddleware(agent)] if agent else [])
    return lambda: graph.invoke({"messages": MESSAGES})


def langgraph(agent, provider):
    from langchain_openai import ChatOpenAI

    from outrider.adapters.langchain import guard

    model = ChatOpenAI(model="m", max_tokens=500)
    model = guard(model, agent) if agent else model
    return lambda: model.invoke(MESSAGES)


def openai_agents(agent, provider):
    from agents import Agent, ModelSettings, MultiProvider, RunConfig, Runner
    from openai import AsyncOpenAI

    from outrider.adapters.openai_agents import guard

    config = RunConfig(model_provider=MultiProvider(openai_client=AsyncOpenAI()))
    config = guard(config, agent) if agent else config
    coder = Agent("coder", model="m", model_settings=ModelSettings(max_tokens=500))

    async def call():
        await Runner.run(coder, PROMPT, run_config=config)

    return call


def crewai(agent, provider):
    from crewai import LLM

    from outrider.adapters.crewai import guard

    llm = LLM(model="gpt-4.1", max_tokens=500)
    llm = guard(llm, agent) if agent else llm
    return lambda: llm.call(MESSAGES)


def autogen(agent, provider):
    from autogen_core.models import UserMessage
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    from outrider.adapters.autogen import guard

    features = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), False)
    client = OpenAIChatCompletionClient(model=MODEL, max_tokens=500, model_info={**features, "family": "unknown"})
    client = guard(client, agent) if agent else client

    async def call():
        await client.create([UserMessage(content=PROMPT, source="user")])

    return call


CALLS = {
    "openai": {"OpenAI": openai, "OpenAI, async": openai_async, "OpenAI, in a tool loop": openai_tool_step},
    "anthropic": {"Anthropic": anthropic},
    "langchain": {"LangChain middleware": langchain, "LangGraph guard": langgraph},
    "openai-agents": {"OpenAI Agents SDK": openai_agents},
    "crewai": {"CrewAI": crewai},
    "autogen": {"AutoGen": autogen},
}
