"""A hand-built LangGraph graph. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `langchain` extra, langchain-openai and OPENAI_API_KEY.
"""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from outrider import Client  # Outrider
from outrider.adapters.langchain import guard  # Outrider


def find_order(order: str) -> str:
    """Finds an order."""
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


model = ChatOpenAI(model="gpt-4.1-mini", max_tokens=2_000).bind_tools([find_order])
task = Client().open_task(max_tokens=20_000)  # Outrider
model = guard(model, task.agent("support"))  # Outrider

builder = StateGraph(MessagesState)
builder.add_node("support", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([find_order]))
builder.add_edge(START, "support")
builder.add_conditional_edges("support", tools_condition)
builder.add_edge("tools", "support")
graph = builder.compile()


def answer(question: str) -> str:
    state = graph.invoke({"messages": [question]}, {"recursion_limit": 25})
    for stop in state.get("__interrupt__", ()):  # Outrider
        return stop.value["text"]  # Outrider
    return state["messages"][-1].text


if __name__ == "__main__":
    print(answer("Where is order A17?"))
