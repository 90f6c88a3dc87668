"""A crew that delegates. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `crewai` extra and OPENAI_API_KEY.
"""

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from outrider import Client  # Outrider
from outrider.adapters.crewai import guard  # Outrider

task = Client().open_task(max_tokens=20_000)  # Outrider
llm = LLM(model="gpt-4.1-mini", max_tokens=2_000)


@tool
def find_order(order: str) -> str:
    """Finds an order."""
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


def answer(question: str) -> str:
    lead = Agent(role="lead", goal="Help customers", backstory="You run the desk.", llm=llm, allow_delegation=True)
    support = Agent(role="support", goal="Find orders", backstory="You know the stock.", llm=llm, tools=[find_order])
    crew = Crew(agents=[lead, support], tasks=[Task(description=question, expected_output="One line", agent=lead)])
    guard(crew, task)  # Outrider
    return crew.kickoff().raw


if __name__ == "__main__":
    print(answer("Where is order A17?"))
