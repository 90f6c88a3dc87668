"""A tool loop on OpenAI's client. Without the lines marked `# Outrider`, it is the ordinary program.

Needs a running sidecar, the `openai` extra and OPENAI_API_KEY.
"""

import json

from openai import OpenAI, RateLimitError

from outrider import Client  # Outrider
from outrider.adapters import Stopped  # Outrider
from outrider.adapters.openai import guard  # Outrider

MOST_STEPS = 10
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [
    {"type": "function", "function": {"name": "find_order", "description": "Finds an order.", "parameters": ORDER}}
]

client = OpenAI()
task = Client().open_task(max_tokens=20_000)  # Outrider
client = guard(client, task.agent("support"))  # Outrider


def find_order(order: str) -> str:
    return "It left the warehouse on Monday." if order == "A17" else "There is no such order."


def answer(question: str) -> str:
    messages = [{"role": "user", "content": question}]
    for _ in range(MOST_STEPS):
        try:
            reply = client.chat.completions.create(
                model="gpt-4.1-mini", messages=messages, tools=TOOLS, max_completion_tokens=2_000
            )
        except Stopped as stopped:  # Outrider
            return stopped.text  # Outrider
        except RateLimitError:
            return "We are busy. Please ask again later."
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = find_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError(f"no answer after {MOST_STEPS} steps")


if __name__ == "__main__":
    print(answer("Where is order A17?"))
