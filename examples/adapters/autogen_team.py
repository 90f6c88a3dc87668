"""An AutoGen team. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `autogen` extra, autogen-ext[openai] and OPENAI_API_KEY.
"""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from outrider import Client  # Outrider
from outrider.adapters.autogen import OutriderTermination, guard  # Outrider

task = Client().open_task(max_tokens=20_000, max_turns=20)  # Outrider


def find_order(order: str) -> str:
    """Finds an order."""
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


def member(name: str, **options) -> AssistantAgent:
    client = OpenAIChatCompletionClient(model="gpt-4.1-mini", max_tokens=2_000)
    client = guard(client, task.agent(name))  # Outrider
    return AssistantAgent(name, client, **options)


async def answer(question: str) -> str:
    ending = TextMessageTermination("writer") | MaxMessageTermination(20)
    ending |= OutriderTermination(task)  # Outrider
    support = member("support", tools=[find_order], max_tool_iterations=10)
    writer = member("writer", system_message="Word the findings for the customer.")
    result = await RoundRobinGroupChat([support, writer], termination_condition=ending).run(task=question)
    return result.messages[-1].to_text()


if __name__ == "__main__":
    print(asyncio.run(answer("Where is order A17?")))
