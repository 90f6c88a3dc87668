"""A real small model on the CPU, behind an OpenAI-compatible server, for the examples that need no API key."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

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


def start() -> str:
    """Serves in a thread, and returns the base URL. `counted` adds up the model's own counts of tokens."""
    server = HTTPServer(("127.0.0.1", 0), ChatCompletions)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
