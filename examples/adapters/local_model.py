"""Two agents talk on a real small model, on the CPU and with no API key.

    pip install torch transformers openai
    python examples/adapters/local_model.py     # beside a running sidecar; the first run downloads 270 MB

It ends with the model's own token counts, to compare with `outrider cost`.
"""

from openai import OpenAI
from small_model import MODEL, counted, start

from outrider import Client
from outrider.adapters import Stopped
from outrider.adapters.openai import guard

ROLES = {"writer": "You write one-line slogans.", "critic": "You say in one line how to improve a slogan."}


def converse(local: OpenAI, task) -> None:
    """Nothing here ever ends the talk: Outrider does, at a loop or at the limit on turns."""
    clients = {
        "writer": guard(local, task.agent("writer"), talks_to="critic"),
        "critic": guard(local, task.agent("critic"), talks_to="writer"),
    }
    said = [("critic", "Write a slogan for a bicycle shop.")]
    while True:
        for name, client in clients.items():
            history = [{"role": "assistant" if who == name else "user", "content": text} for who, text in said]
            messages = [{"role": "system", "content": ROLES[name]}, *history]
            reply = client.chat.completions.create(model=MODEL, messages=messages, max_tokens=30)
            said.append((name, reply.choices[0].message.content))
            print(f"{name}: {said[-1][1]}")


if __name__ == "__main__":
    url = start()
    task = Client().open_task(max_tokens=5_000, max_turns=8)
    try:
        converse(OpenAI(base_url=url, api_key="none"), task)
    except Stopped as stopped:
        print(f"\nStopped ({stopped.reason}): {stopped}")
    print(f"The model read {counted['prompt_tokens']} tokens and wrote {counted['completion_tokens']}.")
    print(f"Compare: outrider cost {task}")
