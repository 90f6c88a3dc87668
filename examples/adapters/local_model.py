"""Two agents talk on a real small model, on the CPU and with no API key.

    pip install torch transformers openai
    python examples/adapters/local_model.py     # beside a running sidecar; the first run downloads 270 MB

It ends with the model's own token counts, to compare with `outrider cost`.
"""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

from openai import OpenAI
from transformers import AutoModelForCausalLM, AutoTokenizer

from outrider import Client
from outrider.adapters import Stopped
from outrider.adapters.openai import guard

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROLES = {"writer": "You write one-line slogans.", "critic": "You say in one line how to improve a slogan."}

tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
counted: Counter[str] = Counter()


class ChatCompletions(BaseHTTPRequestHandler):
    """As much of OpenAI's API as these agents use."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = tokenizer.apply_chat_template(
            request["messages"], add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        given = prompt["input_ids"].shape[1]
        output = model.generate(**prompt, max_new_tokens=request["max_tokens"], do_sample=False)[0, given:]
        counted.update(usage := {"prompt_tokens": given, "completion_tokens": len(output)})
        message = {"role": "assistant", "content": tokenizer.decode(output, skip_special_tokens=True)}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": MODEL, "choices": [{"message": message}], "usage": usage}).encode())

    def log_message(self, *_: object) -> None:
        pass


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
    server = HTTPServer(("127.0.0.1", 0), ChatCompletions)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    task = Client().open_task(max_tokens=5_000, max_turns=8)
    try:
        converse(OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="none"), task)
    except Stopped as stopped:
        print(f"\nStopped ({stopped.reason}): {stopped}")
    print(f"The model read {counted['prompt_tokens']} tokens and wrote {counted['completion_tokens']}.")
    print(f"Compare: outrider cost {task}")
