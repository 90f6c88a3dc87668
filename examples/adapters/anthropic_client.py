"""A tool loop on Anthropic's client. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `anthropic` extra and ANTHROPIC_API_KEY.
"""

from anthropic import Anthropic, RateLimitError

from outrider import Client  # Outrider
from outrider.adapters import Stopped  # Outrider
from outrider.adapters.anthropic import guard  # Outrider

MOST_STEPS = 10
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"name": "find_order", "description": "Finds an order.", "input_schema": ORDER}]

client = Anthropic()
task = Client().open_task(max_tokens=20_000)  # Outrider
client = guard(client, task.agent("support"))  # Outrider


def find_order(order: str) -> str:
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


def answer(question: str) -> str:
    messages = [{"role": "user", "content": question}]
    for _ in range(MOST_STEPS):
        try:
            reply = client.messages.create(model="claude-haiku-4-5", messages=messages, tools=TOOLS, max_tokens=2_000)
        except Stopped as stopped:  # Outrider
            return stopped.text  # Outrider
        except RateLimitError:
            return "We are busy. Please ask again later."
        if not (calls := [block for block in reply.content if block.type == "tool_use"]):
            return reply.content[0].text
        results = [{"type": "tool_result", "tool_use_id": it.id, "content": find_order(**it.input)} for it in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    raise RuntimeError(f"no answer after {MOST_STEPS} steps")


if __name__ == "__main__":
    print(answer("Where is order A17?"))
