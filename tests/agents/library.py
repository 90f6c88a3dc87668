"""A tool loop on a provider's own library, with no word of Outrider. Every other call is streamed."""

import itertools
import json
import subprocess
import sys

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
history = [{"role": "user", "content": "Fix the failing test."}]


def bash(arguments):
    return subprocess.getoutput(arguments["command"])


def chat(client, streams):
    request = {"model": "gpt-4o", "messages": history, "tools": [{"type": "function", "function": {"name": "bash"}}]}
    if streams:
        with client.chat.completions.stream(**request) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = client.chat.completions.create(**request).choices[0].message
    for call in message.tool_calls or ():
        result = {"role": "tool", "tool_call_id": call.id, "content": bash(json.loads(call.function.arguments))}
        history.extend([message, result])
    return message.content


def responses(client, streams):
    request = {
        "model": "gpt-5",
        "input": history,
        "tools": [{"type": "function", "name": "bash", "parameters": SCHEMA}],
    }
    if streams:
        with client.responses.stream(**request) as stream:
            response = stream.get_final_response()
    else:
        response = client.responses.create(**request)
    if (call := response.output[0]).type == "function_call":
        result = {"type": "function_call_output", "call_id": call.call_id, "output": bash(json.loads(call.arguments))}
        history.extend([call, result])
    return response.output_text


def messages(client, streams):
    tools = [{"name": "bash", "input_schema": SCHEMA}]
    request = {"model": "claude-sonnet-4-5", "max_tokens": 4_000, "messages": history, "tools": tools}
    if streams:
        with client.messages.stream(**request) as stream:
            (block,) = stream.get_final_message().content
    else:
        (block,) = client.messages.create(**request).content
    if block.type == "text":
        return block.text
    result = {"type": "tool_result", "tool_use_id": block.id, "content": bash(block.input)}
    history.extend([{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}])
    return None


if __name__ == "__main__":
    if sys.argv[1] == "messages":
        from anthropic import Anthropic as Library
    else:
        from openai import OpenAI as Library
    step, client = {"chat": chat, "responses": responses, "messages": messages}[sys.argv[1]], Library()
    print(next(filter(None, (step(client, streams) for streams in itertools.cycle([True, False])))))
