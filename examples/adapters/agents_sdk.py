"""A hand-off in OpenAI's Agents SDK. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `openai-agents` extra and OPENAI_API_KEY.
"""

import asyncio

from agents import Agent, ModelSettings, RunConfig, Runner, function_tool

from outrider import Client  # Outrider
from outrider.adapters.openai_agents import guard  # Outrider


@function_tool
def find_order(order: str) -> str:
    """Finds an order."""
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


support = Agent("support", instructions="Answer questions about orders.", tools=[find_order])
triage = Agent("triage", instructions="Pass questions about orders on.", handoffs=[support])

config = RunConfig(model="gpt-4.1-mini", model_settings=ModelSettings(max_tokens=2_000))
task = Client().open_task(max_tokens=20_000)  # Outrider
config = guard(config, task)  # Outrider


async def answer(question: str) -> str:
    return (await Runner.run(triage, question, run_config=config)).final_output


if __name__ == "__main__":
    print(asyncio.run(answer("Where is order A17?")))
