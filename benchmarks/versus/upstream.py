"""A provider that answers at once, so that only what stands in front of it is timed. Run it with a port."""

import asyncio
import itertools
import json
import sys

import uvloop
from aiohttp import web

HEAD = {"id": "c", "created": 1, "model": "gpt-4o"}
USAGE = {"prompt_tokens": 25_000, "completion_tokens": 20, "total_tokens": 25_020}
numbers = itertools.count(10_000)


def event(**fields):
    return f"data: {json.dumps({**HEAD, 'object': 'chat.completion.chunk', **fields})}\n\n".encode()


async def complete(request):
    """Each reply calls a tool. It does not parse the request, and `?wait=SECONDS` keeps a stream open."""
    body, number = await request.read(), next(numbers)
    function = {"name": "read_file", "arguments": json.dumps({"path": f"src/module_{number}.py"})}
    message = {
        "role": "assistant",
        "tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}],
    }
    if b'"stream": true' not in body and b'"stream":true' not in body:
        choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
        return web.json_response({**HEAD, "object": "chat.completion", "choices": choices, "usage": USAGE})
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(event(choices=[{"index": 0, "delta": message}]))
    await asyncio.sleep(float(request.query.get("wait", 0.005)))
    ending = event(choices=[{"index": 0, "delta": {}, "finish_reason": "tool_calls"}])
    await response.write(ending + event(choices=[], usage=USAGE) + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        print=None,
        loop=uvloop.new_event_loop(),
        backlog=2_048,
        shutdown_timeout=0.1,
    )
