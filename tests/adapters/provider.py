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
    namespace: str | None = None


@dataclass
class Bill:
    """What a call used, which each API reports in its own words. `micros` is its price, worked out by hand."""

    fresh: int
    output: int
    micros: int | None = None
    cached: int = 0
    written: int = 0
    written_1h: int = 0  # of those written
    hidden: int = 0  # of the output: reasoning that only the total shows
    searches: int = 0
    tier: str | None = None
    model: str = MODEL
    is_cut: bool = False
    iterations: list | None = None
    apis: tuple = ("chat", "responses", "messages")

    @property
    def input(self):
        return self.fresh + self.cached + self.written

    @property
    def tokens(self):
        apart = (it for it in self.iterations or () if it["type"] != "message")
        return self.input + self.output + sum(it["input_tokens"] + it["output_tokens"] for it in apart)


@dataclass
class Request:
    body: dict
    raw: bytes = b""
    headers: dict = field(default_factory=dict)
    path: str = ""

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
        return next(iter(self.caps.values()), None)

    @property
    def caps(self):
        fields = {**self.body, **self.body.get("inferenceConfig", {})}
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens")
        return {name: fields[name] for name in names if fields.get(name)}


class Provider(ThreadingHTTPServer):
    """`script(request)` gives a text, a `Call`, an HTTP status to fail with, or a function that writes the answer."""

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
        self.bill = None  # charged for each call, in place of one by the request's size
        self.requests, self.bills, self.ledger, self.threads = [], [], [], {}

    def handle_error(self, request, client_address):
        """Callers that hang up are part of the tests."""

    @property
    def billed(self):
        return sum(map(sum, self.bills))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(Request({}, b"", self._headers(), self.path))
        self._send(200, "application/json", [json.dumps({"object": "list", "data": [], "models": []})])

    def _headers(self):
        return {name.lower(): value for name, value in self.headers.items()}

    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(json.loads(raw), raw, self._headers(), self.path)
        if "/count_tokens" in self.path:
            return self._send(200, "application/json", [json.dumps({"input_tokens": len(raw) // 4})])
        if earlier := (request.body.get("thread") or {}).get("previous_message_id"):
            request.body["messages"][:0] = server.threads[earlier]
        server.requests.append(request)
        if isinstance(answer := server.script(request), int):
            return self._send(answer, "application/json", [json.dumps({"error": {"message": "scripted failure"}})])
        if callable(answer):
            return answer(self)
        given, written = len(json.dumps(request.messages)) // 4, min(server.output_tokens, request.cap or 10**9)
        bill = server.bill or Bill(given - CACHED - 1, written, cached=CACHED, written=1)
        server.bills.append((bill.tokens - bill.output, bill.output))
        server.ledger.append(bill)
        api = {"completions": _chat, "responses": _responses, "messages": _messages, "converse": _converse}[
            self.path.partition("?")[0].rpartition("/")[2]
        ]
        whole, events = api(request, answer, bill, server.reports_usage)
        if "thread" in request.body:
            server.threads[whole["id"]] = [*request.messages, {"role": "assistant", "content": whole["content"]}]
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


def _chat(request, answer, bill, reports):
    head = {"id": "chat-1", "created": 1, "model": bill.model, "object": "chat.completion", "service_tier": bill.tier}
    counts = reports and {
        "prompt_tokens": bill.input,
        "completion_tokens": bill.output - bill.hidden,
        "total_tokens": bill.input + bill.output,
        "prompt_tokens_details": {"cached_tokens": bill.cached, "cache_write_tokens": bill.written},
    }
    if isinstance(answer, Call):
        first, second = _halves(json.dumps(answer.arguments))
        call = {"id": answer.id, "type": "function", "function": {"name": answer.name, "arguments": first + second}}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
        parts = [{**call, "function": {"name": answer.name, "arguments": first}}, {"function": {"arguments": second}}]
        deltas = [{"tool_calls": [{"index": 0, **part}]} for part in parts]
    else:
        message, finish, deltas = {"content": answer}, "stop", [{"content": half} for half in _halves(answer)]
    finish = "length" if bill.is_cut else finish
    choices = [{"delta": delta} for delta in [{"role": "assistant", **deltas[0]}, deltas[1]]]
    events = [{"choices": [{"index": 0, **it}]} for it in [*choices, {"delta": {}, "finish_reason": finish}]]
    if counts and (request.body.get("stream_options") or {}).get("include_usage"):
        events.append({"choices": [], "usage": counts})
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    chunks = [{**head, "object": "chat.completion.chunk", **event} for event in events]
    return {**head, "choices": [choice], "usage": counts or None}, chunks


def _responses(request, answer, bill, reports):
    counts = reports and {
        "input_tokens": bill.input,
        "output_tokens": bill.output - bill.hidden,
        "total_tokens": bill.input + bill.output,
        "input_tokens_details": {"cached_tokens": bill.cached, "cache_write_tokens": bill.written},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if isinstance(answer, Call):
        arguments = json.dumps(answer.arguments)
        item = {"type": "function_call", "call_id": answer.id, "name": answer.name, "arguments": arguments}
        item |= {"id": f"fc_{answer.id}", "status": "completed"}
        item |= {"namespace": answer.namespace} if answer.namespace else {}
        deltas = []
    else:
        part = {"type": "output_text", "text": answer, "annotations": []}
        item = {"type": "message", "id": "message-1", "role": "assistant", "status": "completed", "content": [part]}
        deltas = [{"type": "response.output_text.delta", "delta": half, "logprobs": []} for half in _halves(answer)]
        deltas.insert(0, {"type": "response.content_part.added", "part": {**part, "text": ""}})
    head = {
        "id": f"response-{len(request.messages)}",
        "created_at": 1,
        "model": bill.model,
        "object": "response",
        "tools": [],
    }
    search = {"type": "web_search_call", "id": "s", "status": "completed", "action": {"type": "search", "query": "x"}}
    status, output = "incomplete" if bill.is_cut else "completed", [item, *[search] * bill.searches]
    whole = {**head, "status": status, "output": output, "usage": counts or None, "service_tier": bill.tier}
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if bill.is_cut else None
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "item": {**item, "content": []} if deltas else item},
        *deltas,
        {"type": "response.output_item.done", "item": item},
        {"type": f"response.{status}", "response": whole},
    ]
    place = {"output_index": 0, "content_index": 0, "item_id": "message-1"}
    return whole, [{**place, "sequence_number": number, **event} for number, event in enumerate(events)]


def _messages(request, answer, bill, reports):
    counts = {
        "input_tokens": bill.fresh,
        "cache_read_input_tokens": bill.cached,
        "cache_creation_input_tokens": bill.written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": bill.written - bill.written_1h,
            "ephemeral_1h_input_tokens": bill.written_1h,
        },
        "service_tier": bill.tier,
    }
    last = {"output_tokens": bill.output, "iterations": bill.iterations}
    last["server_tool_use"] = {"web_search_requests": bill.searches, "web_fetch_requests": 0}
    counts, last = (counts, last) if reports else ({"input_tokens": 0}, {"output_tokens": 0})
    if isinstance(answer, Call):
        block = {"type": "tool_use", "id": answer.id, "name": answer.name, "input": answer.arguments}
        empty, stop = {**block, "input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(answer.arguments))]
    else:
        block, empty, stop = {"type": "text", "text": answer}, {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": half} for half in _halves(answer)]
    head = {"id": f"message-{len(request.messages)}", "type": "message", "role": "assistant", "model": bill.model}
    stop = "max_tokens" if bill.is_cut else stop
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**counts, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last},
        {"type": "message_stop"},
    ]
    return {**head, "content": [block], "stop_reason": stop, "usage": {**counts, **last}}, events


def _converse(request, answer, bill, reports):
    counts = {"inputTokens": bill.fresh, "outputTokens": bill.output, "totalTokens": bill.input + bill.output}
    counts |= {"cacheReadInputTokens": bill.cached, "cacheWriteInputTokens": bill.written}
    message = {"role": "assistant", "content": [{"text": answer}]}
    return {"output": {"message": message}, "stopReason": "end_turn", "usage": counts, "metrics": {"latencyMs": 1}}, []
