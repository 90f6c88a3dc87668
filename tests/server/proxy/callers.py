"""A program that knows nothing of Outrider, in each of the three APIs."""

import json
import socket
from dataclasses import dataclass, field

import httpx

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "openai/v1/chat/completions", "responses": "openai/v1/responses", "messages": "anthropic/v1/messages"}
KEY = "sk-callers-own-0123456789"
NOT_FOUND = "Error: there is no such order."
HTTP = httpx.Client(trust_env=False, timeout=30)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def events_in(response):
    return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data: {")]


@dataclass
class Caller:
    base: str
    api: str = "chat"
    prompt: str = "Where is A17?"
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    has_tools: bool = True

    def __post_init__(self):
        self.history = [{"role": "user", "content": self.prompt}]

    @property
    def body(self):
        tools = {"tools": [{"name": "find_order"}]} if self.has_tools else {}
        cap = {"max_tokens": 500} if self.api == "messages" else {}
        history = "input" if self.api == "responses" else "messages"
        return {"model": "m", history: self.history, **tools, **cap, **self.fields}

    def post(self, **options):
        options.setdefault("content", json.dumps(self.body, indent=1))
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json", **self.headers}
        return HTTP.post(f"{self.base}/{PATHS[self.api]}", headers=headers, **options)

    def step(self, tool=lambda arguments: NOT_FOUND):
        """Makes one call, runs its tool if it has one, and returns the response and the text."""
        if (response := self.post()).is_error:
            return response, None
        text, call = getattr(self, f"_read_{self.api}")(response)
        if call:
            self._add(*call, tool(call[1]))
        else:
            self.history.append({"role": "assistant", "content": text})
        return response, None if call else text

    def run(self, tool=lambda arguments: NOT_FOUND, most=20):
        """Until there is an answer or an error."""
        for _ in range(most):
            response, text = self.step(tool)
            if response.is_error or text is not None:
                break
        return response, text

    def _read_chat(self, response):
        if not self.fields.get("stream"):
            parts = [response.json()["choices"][0]["message"]]
        else:
            parts = [it["choices"][0]["delta"] for it in events_in(response) if it["choices"]]
        calls = [call for part in parts for call in part.get("tool_calls") or ()]
        arguments = "".join(call["function"]["arguments"] for call in calls)
        return "".join(part.get("content") or "" for part in parts), calls and (calls[0]["id"], json.loads(arguments))

    def _read_responses(self, response):
        item = (events_in(response)[-1]["response"] if self.fields.get("stream") else response.json())["output"][0]
        if item["type"] == "message":
            return item["content"][0]["text"], None
        return "", (item["call_id"], json.loads(item["arguments"]))

    def _read_messages(self, response):
        if self.fields.get("stream"):
            events = events_in(response)
            text = "".join(
                it["delta"].get("text") or it["delta"].get("partial_json", "") for it in events if "delta" in it
            )
            block = events[1]["content_block"]
            return text, "id" in block and (block["id"], json.loads(text))
        (block,) = response.json()["content"]
        return block.get("text"), "id" in block and (block["id"], block["input"])

    def _add(self, id, arguments, result):
        function = {"name": "find_order", "arguments": json.dumps(arguments)}
        self.history += {
            "chat": [
                {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": id, "content": result},
            ],
            "responses": [
                {"type": "function_call", "call_id": id, **function},
                {"type": "function_call_output", "call_id": id, "output": result},
            ],
            "messages": [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": id, "name": "find_order", "input": arguments}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
            ],
        }[self.api]
