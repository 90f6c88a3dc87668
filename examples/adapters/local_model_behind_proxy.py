"""A program that has never heard of Outrider talks to a real small model, until `outrider run` stops it.

    pip install torch transformers openai
    python examples/adapters/local_model_behind_proxy.py     # with `outrider` on PATH; the first run downloads 270 MB

Any OpenAI-compatible server can take the model's place, such as Ollama or llama.cpp: name it in OPENAI_BASE_URL.
"""

import os
import subprocess
import sys

from small_model import MODEL, counted, start

ENDLESS_STORY = f"""
import openai

client, story = openai.OpenAI(), [{{"role": "user", "content": "Begin a story about a bicycle."}}]
try:
    while True:
        reply = client.chat.completions.create(model={MODEL!r}, messages=story, max_tokens=30).choices[0].message
        print(reply.content)
        story += [{{"role": "assistant", "content": reply.content}}, {{"role": "user", "content": "Go on."}}]
except openai.PermissionDeniedError as error:
    print(error.body["message"])
"""

if __name__ == "__main__":
    command = ["outrider", "run", "--max-tokens", "1000", "--", sys.executable, "-c", ENDLESS_STORY]
    status = subprocess.call(command, env={**os.environ, "OPENAI_BASE_URL": start(), "OPENAI_API_KEY": "none"})
    print(f"It exited with {status}. The model itself counted {counted.total():,} tokens.")
