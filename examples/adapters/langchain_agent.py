"""A LangChain agent. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `langchain` extra, langchain-openai and OPENAI_API_KEY.
"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from outrider import Client  # Outrider
from outrider.adapters.langchain import OutriderMiddleware  # Outrider

task = Client().open_task(max_tokens=20_000)  # Outrider


def find_order(order: str) -> str:
    """Finds an order."""
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


agent = create_agent(
    ChatOpenAI(model="gpt-4.1-mini", max_tokens=2_000),
    tools=[find_order],
    middleware=[OutriderMiddleware(task.agent("support"))],  # Outrider
)


def answer(question: str) -> str:
    return agent.invoke({"messages": [question]}, {"recursion_limit": 25})["messages"][-1].text


if __name__ == "__main__":
    print(answer("Where is order A17?"))
