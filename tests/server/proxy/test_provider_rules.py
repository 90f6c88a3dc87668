"""What the providers' references say of their less usual requests."""

import json

import pytest

from outrider._providers.chat import Chat
from tests.adapters.contract import looping, settled
from tests.adapters.provider import Bill
from tests.server.proxy.callers import APIS, HTTP


@pytest.mark.parametrize("api", APIS)
def test_a_changing_system_message_after_each_result_hides_no_loop(caller, task, provider, api):
    provider.script, program = looping, caller(task, api)
    for colour in ("red", "green", "blue", "white", "black", "brown"):
        if (response := program.step()[0]).is_error:
            break
        program.history.append({"role": "system", "content": f"The light is now {colour}."})
    assert response.headers.get("Outrider-Reason") == "repeat"
    assert ["[Outrider]" in request.text for request in provider.requests] == [False, False, True]
    if api == "messages":  # which takes no user message after a system message
        warned, last = provider.requests[-1].messages[-2:]
        assert ("[Outrider]" in warned["content"][-1]["text"], last) == (True, program.history[-1])


@pytest.mark.parametrize(
    ("block", "caller_of_tool", "is_warned"),
    [
        ([], {"type": "code_execution_20260120", "tool_id": "s"}, False),
        ([{"type": "server_tool_use", "id": "s"}], None, False),
        ([{"type": "mcp_tool_use", "id": "s"}], None, False),
        ([{"type": "server_tool_use", "id": "s"}, {"type": "web_search_tool_result", "tool_use_id": "s"}], None, True),
        ([], {"type": "direct"}, True),
    ],
)
def test_no_warning_joins_results_that_a_server_tool_waits_for(
    caller, task, provider, block, caller_of_tool, is_warned
):
    provider.script, program = looping, caller(task, "messages")
    program.step(), program.step()
    (call,) = program.history[-2]["content"]
    program.history[-2]["content"] = [*block, {**call, "caller": caller_of_tool}]
    program.step()
    assert ("[Outrider]" in provider.requests[-1].text) == is_warned


@pytest.mark.parametrize(
    ("api", "fields"), [("messages", {"max_tokens": 0}), ("responses", {"prompt_cache_options": {"prewarm": True}})]
)
def test_a_call_that_only_warms_the_cache_needs_no_room_for_output(caller, sidecar, provider, api, fields):
    provider.script, provider.bill = lambda request: "", Bill(10, 0)
    for most in (10_000, 200):
        program = caller(task := sidecar.open_task(max_tokens=most), api, fields=fields, has_tools=False)
        assert program.post().is_success
        assert (provider.requests[-1].body, settled(task).tokens_spent) == (program.body, 10)


def test_a_fallbacks_own_cap_is_lowered_too(caller, sidecar, provider):
    fallbacks = [{"model": "a", "max_tokens": 64_000}, {"model": "b", "max_tokens": 300}, {"model": "c"}]
    for given in ("default", fallbacks):
        fields = {"max_tokens": 64_000, "fallbacks": given}
        caller(sidecar.open_task(max_tokens=10_000), "messages", fields=fields).post()
    by_default, named = provider.requests
    assert by_default.body["fallbacks"] == "default"
    assert named.body["fallbacks"] == [{"model": "a", "max_tokens": named.cap}, *fallbacks[1:]]


@pytest.mark.parametrize("model", ["ft:gpt-4o-mini-2024-07-18:acme::x1", "gpt-5.2-chat-latest", "gpt-audio-1.5"])
def test_no_cap_is_added_above_what_the_model_can_write(caller, sidecar, provider, model):
    caller(sidecar.open_task(max_tokens=100_000), fields={"model": model}).post()
    assert provider.requests[0].caps == {}


@pytest.mark.parametrize(
    ("model", "url", "field"),
    [
        ("gpt-rosalind-research", "https://api.openai.com/v1/chat/completions", "max_completion_tokens"),
        ("gpt-rosalind-research", "https://eu.api.openai.com/v1/chat/completions", "max_completion_tokens"),
        ("ft:o4-mini-2025-04-16:acme::x1", "http://gateway/v1/chat/completions", "max_completion_tokens"),
        ("gpt-oss-20b", "http://gateway/v1/chat/completions", "max_tokens"),
    ],
)
def test_a_cap_goes_in_a_field_that_the_server_takes(model, url, field):
    (chat := Chat({"model": model}, url)).choose_cap_field()
    assert chat.capped(500) == {field: 500}


def answering(body):
    return lambda request: lambda handler: handler._send(200, "application/json", [json.dumps(body)])


def test_a_compaction_is_charged_at_its_service_tier(proxy, space, task, provider):
    usage = {"input_tokens": 1_000, "output_tokens": 100}
    provider.script = answering({"output": [], "usage": usage, "service_tier": "priority"})
    url, body = f"{proxy.url}/t/{task.id}/openai/v1/responses/compact", {"model": "big", "input": "Hello"}
    HTTP.post(url, json=body, headers={"Outrider-Space": space})
    assert settled(task).spent.cost_micros == 9_000


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("openai/v1/conversations", 200),
        ("openai/v1/conversations/conv_1/items", 200),
        ("anthropic/v1/files", 200),
        ("openai/v1/vector_stores/vs_1/files", 403),
    ],
)
def test_storing_what_is_billed_only_as_input_passes_under_a_limit(proxy, space, sidecar, provider, path, status):
    provider.script, task = answering({}), sidecar.open_task(max_tokens=1_000)
    assert (
        HTTP.post(f"{proxy.url}/t/{task.id}/{path}", json={}, headers={"Outrider-Space": space}).status_code == status
    )
