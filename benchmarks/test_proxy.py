"""What the proxy adds to a model call, beside LiteLLM and Portkey. Only Outrider has budgets and detectors."""

import asyncio
import contextlib
import http.client
import json
import resource
import statistics
import time
from pathlib import Path

import aiohttp
import psutil
import pytest
import uvloop

from benchmarks.versus import servers
from outrider import Client
from outrider_server.process import SidecarProcess

ROUNDS = 200
SOURCE = (Path(__file__).parents[1] / "docs/architecture.md").read_text()


def tool_turn(call, result):
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def history_of(size):
    """A coding agent's: turns of one call and 2 kB of result."""
    history = [{"role": "user", "content": "Fix the failing test."}]
    for number in range(size // 2_200):
        call = {"id": f"old_{number}", "type": "function", "function": {"name": "read_file", "arguments": "{}"}}
        history += tool_turn(call, SOURCE[number % 50 * 100 :][:2_000])
    return history


class Route:
    """An agent on one kept connection. Each request answers the call in the reply before it."""

    def __init__(self, port, path, headers=None):
        self._connection, self._path = http.client.HTTPConnection("127.0.0.1", port), path
        self._headers = {"Content-Type": "application/json", "Authorization": "Bearer dummy", **(headers or {})}
        self._last_turn = []

    def time_call(self, history, streams):
        """To the first byte of a stream's body, or else to the last."""
        request = {"model": "gpt-4o", "messages": history + self._last_turn, "stream": streams}
        body, began = json.dumps(request).encode(), time.perf_counter()
        self._connection.request("POST", self._path, body, self._headers)
        response = self._connection.getresponse()
        data = response.readline() if streams else response.read()
        seconds = time.perf_counter() - began
        assert response.status == 200, data + response.read()
        response.read()
        (choice,) = json.loads(data.removeprefix(b"data:"))["choices"]
        (call,) = (choice.get("message") or choice["delta"])["tool_calls"]
        result = "".join(f"{call['id']}_{line} = {hash((call['id'], line)):x}\n" for line in range(60))
        self._last_turn = tool_turn(call, result)
        return seconds


def added_ms(routes, size, streams=False, rounds=ROUNDS):
    """The median, over interleaved rounds, of each route's time less the direct one's."""
    history = history_of(size)
    times = [{name: route.time_call(history, streams) for name, route in routes.items()} for _ in range(20 + rounds)]
    return {name: statistics.median(it[name] - it["direct"] for it in times[20:]) * 1e3 for name in routes}


@pytest.fixture
def upstream():
    with servers.upstream() as port:
        yield port


@pytest.fixture
def sidecar(tmp_path, upstream):
    port = servers.free_port()
    flags = ["--proxy", f"127.0.0.1:{port}", "--upstream", f"openai=http://127.0.0.1:{upstream}/v1"]
    with SidecarProcess(tmp_path / "outrider.db", flags=flags) as process, Client(process.address) as client:
        process.port, process.task = port, client.open_task("job", profile="proxy", max_cost_micros=10**12)
        yield process


@pytest.fixture
def routes(upstream, sidecar):
    ours = Route(sidecar.port, "/t/job/openai/v1/chat/completions")
    return {"direct": Route(upstream, "/v1/chat/completions"), "Outrider": ours}


def test_time_added_beside_other_gateways(routes, upstream, sidecar, tmp_path, figure):
    if not (servers.GATEWAYS / "installed").exists():
        pytest.skip("`make gateways` installs LiteLLM and Portkey")
    url = f"http://127.0.0.1:{upstream}/v1"
    with servers.litellm(tmp_path, url) as litellm, servers.portkey() as portkey:
        routes["LiteLLM"] = Route(litellm, "/v1/chat/completions", {"Authorization": f"Bearer {servers.LITELLM_KEY}"})
        first_byte = added_ms(routes, 100_000, streams=True)  # Portkey 1.15 fails on a streamed chat
        routes["Portkey"] = Route(
            portkey, "/v1/chat/completions", {"x-portkey-provider": "openai", "x-portkey-custom-host": url}
        )
        whole = added_ms(routes, 100_000)
    assert sidecar.task.status().spent.tool_calls == 2 * (20 + ROUNDS)
    for title, added in (("Added to a call of 100 kB", whole), ("Added to its first streamed byte", first_byte)):
        share = added["Outrider"] / added["LiteLLM"]
        figure(title, ", ".join(f"{name} {ms:.1f} ms" for name, ms in added.items() if name != "direct"))
        figure("  against LiteLLM", f"{share:.2f} times", "at most 0.25", share <= 0.25)
        if "Portkey" in added:
            share = added["Outrider"] / added["Portkey"]
            figure("  against Portkey", f"{share:.2f} times", "at most 1", share <= 1)


def test_time_added_grows_in_step_with_size(routes, figure):
    small, large = (added_ms(routes, size, rounds=60)["Outrider"] for size in (100_000, 1_000_000))
    figure(
        "Added to a call of 1 MB",
        f"{large:.1f} ms, {large / small:.1f} times 100 kB's",
        "at most 10",
        large <= 10 * small,
    )


def test_memory_with_1000_open_streams(sidecar, figure):
    body = json.dumps({"model": "gpt-4o", "messages": history_of(100_000), "stream": True}).encode()
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1], hard))

    async def open_all():
        async with contextlib.AsyncExitStack() as streams:
            session = await streams.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))

            async def open_one(number):
                await asyncio.sleep(number * 0.005)
                url = f"http://127.0.0.1:{sidecar.port}/t/job-{number}/openai/v1/chat/completions?wait=100"
                response = await streams.enter_async_context(session.post(url, data=body))
                assert (await response.content.readline()).startswith(b"data:")

            await asyncio.gather(*map(open_one, range(1_000)))
            return psutil.Process(sidecar.process.pid).memory_info().rss / 1e6

    megabytes = uvloop.run(open_all())
    figure("Memory with 1,000 open streams of 100 kB prompts", f"{megabytes:.0f} MB", "300 MB", megabytes < 300)
