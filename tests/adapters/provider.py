"""A scripted model behind OpenAI's two APIs and Anthropic's, on this host. It keeps its own bill."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "scripted-2030"
CACHED = 2


@dataclass
class Call:
    name: str
    arguments: dict
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:8]}")


@dataclass
class Request:
    body: dict

    @property
    def messages(self):
        given = self.body.get("messages") or self.body.get("input") or self.body.get("prompt")
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or ()]

    @property
    def results(self):
        parts = [part for it in self.messages for part in (it["content"] if type(it.get("content")) is list else [it])]
        kinds = ("tool", "tool_result", "function_call_output")
        return [it.get("content", it.get("output")) for it in parts if it.get("role", it.get("type")) in kinds]

    @property
    def cap(self):
        return next(
            filter(None, map(self.body.get, ("max_tokens", "max_completion_tokens", "max_output_tokens"))), None
        )


class Provider(ThreadingHTTPServer):
    """`script(request)` gives a text, a `Call`, or an HTTP status to fail with."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.script = lambda request: "It is done."
        self.output_tokens = 7
        self.reports_usage = True
        self.breaks_after = None  # this many events of a stream
        self.compaction = None  # its usage, in Anthropic's API
        self.requests, self.bills, self.threads = [], [], {}

    def handle_error(self, request, client_address):
        """Callers that hang up are part of the tests."""

    @property
    def billed(self):
        return sum(map(sum, self.bills))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server, request = self.server, Request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if earlier := (request.body.get("thread") or {}).get("previous_message_id"):
            request.body["messages"][:0] = server.threads[earlier]
        server.requests.append(request)
        if isinstance(answer := server.script(request), int):
            return self._send(answer, "application/json", [json.dumps({"error": {"message": "scripted failure"}})])
        usage = (len(json.dumps(request.messages)) // 4, min(server.output_tokens, request.cap or 10**9))
        server.bills.append(usage)
        api = {"completions": _chat, "responses": _responses, "messages": _messages}[
            self.path.partition("?")[0].rpartition("/")[2]
        ]
        whole, events = api(request, answer, usage if server.reports_usage else None)
        if "thread" in request.body:
            server.threads[whole["id"]] = [*request.messages, {"role": "assistant", "content": whole["content"]}]
        if server.compaction:
            whole["usage"]["iterations"] = [{"type": "compaction", **server.compaction}]
        if not request.body.get("stream"):
            return self._send(200, "application/json", [json.dumps(whole)])
        lines = [(f"event: {it['type']}\n" if "type" in it else "") + f"data: {json.dumps(it)}\n\n" for it in events]
        return self._send(200, "text/event-stream", lines + ["data: [DONE]\n\n"] * (api is _chat), server.breaks_after)

    def _send(self, status, kind, parts, most=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(sum(map(len, parts))))
        self.end_headers()
        for part in parts[:most]:
            self.wfile.write(part.encode())


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(request, answer, usage):
    head = {"id": "chat-1", "created": 1, "model": MODEL, "object": "chat.completion"}
    counts = usage and {
        "prompt_tokens": usage[0],
        "completion_tokens": usage[1],
        "total_tokens": sum(usage),
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    if isinstance(answer, Call):
        first, second = _halves(json.dumps(answer.arguments))
        call = {"id": answer.id, "type": "function", "function": {"name": answer.name, "arguments": first + second}}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
        parts = [{**call, "function": {"name": answer.name, "arguments": first}}, {"function": {"arguments": second}}]
        deltas = [{"tool_calls": [{"index": 0, **part}]} for part in parts]
    else:
        message, finish, deltas = {"content": answer}, "stop", [{"content": half} for half in _halves(answer)]
    choices = [{"delta": delta} for delta in [{"role": "assistant", **deltas[0]}, deltas[1]]]
    events = [{"choices": [{"index": 0, **it}]} for it in [*choices, {"delta": {}, "finish_reason": finish}]]
    if usage and (request.body.get("stream_options") or {}).get("include_usage"):
        events.append({"choices": [], "usage": counts})
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    chunks = [{**head, "object": "chat.completion.chunk", **event} for event in events]
    return {**head, "choices": [choice], "usage": counts}, chunks


def _responses(request, answer, usage):
    counts = usage and {
        "input_tokens": usage[0],
        "output_tokens": usage[1],
        "total_tokens": sum(usage),
        "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if isinstance(answer, Call):
        arguments = json.dumps(answer.arguments)
        item = {"type": "function_call", "call_id": answer.id, "name": answer.name, "arguments": arguments}
        deltas = []
    else:
        part = {"type": "output_text", "text": answer, "annotations": []}
        item = {"type": "message", "id": "message-1", "role": "assistant", "status": "completed", "content": [part]}
        deltas = [{"type": "response.output_text.delta", "delta": half, "logprobs": []} for half in _halves(answer)]
        deltas.insert(0, {"type": "response.content_part.added", "part": {**part, "text": ""}})
    head = {"id": "response-1", "created_at": 1, "model": MODEL, "object": "response", "tools": []}
    whole = {**head, "status": "completed", "output": [item], "usage": counts}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "item": {**item, "content": []} if deltas else item},
        *deltas,
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": whole},
    ]
    place = {"output_index": 0, "content_index": 0, "item_id": "message-1"}
    return whole, [{**place, "sequence_number": number, **event} for number, event in enumerate(events)]


def _messages(request, answer, usage):
    given, written = usage or (0, 0)
    counts = {"input_tokens": given - CACHED - 1, "cache_read_input_tokens": CACHED, "cache_creation_input_tokens": 1}
    counts = counts if usage else {"input_tokens": 0}
    if isinstance(answer, Call):
        block = {"type": "tool_use", "id": answer.id, "name": answer.name, "input": answer.arguments}
        empty, stop = {**block, "input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(answer.arguments))]
    else:
        block, empty, stop = {"type": "text", "text": answer}, {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": half} for half in _halves(answer)]
    head = {"id": f"message-{len(request.messages)}", "type": "message", "role": "assistant", "model": MODEL}
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**counts, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": written}},
        {"type": "message_stop"},
    ]
    return {**head, "content": [block], "stop_reason": stop, "usage": {**counts, "output_tokens": written}}, events
