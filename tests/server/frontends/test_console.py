"""The console's calls pass through the entry, as gRPC's do. Its pages and its port are tested in tests/console."""

import asyncio

import httpx
import pytest

from outrider_server.api import flood
from outrider_server.frontends.http import console
from outrider_server.frontends.listeners import Exposure


@pytest.fixture
async def post(inside):
    async with (
        console.serving("127.0.0.1:0", None, inside.entry, Exposure(inside.gate)) as url,
        httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield lambda method, token="agent", **fields: client.post(
            f"/api/{method}", json=fields, headers={"Authorization": f"Bearer {token}"}
        )


def calls(inside, operation):
    return inside.owned.spaces.stats["default"].calls[operation]


async def test_large_calls_meet_flood_control_and_small_ones_do_not(inside, post, until, monkeypatch):
    monkeypatch.setattr(flood, "MOST_BYTES_IN_FLIGHT", flood.LARGE_BYTES)
    large = "1" + " " * flood.LARGE_BYTES
    inside.disk.clear()
    first = asyncio.create_task(post("Put", key="a", json=large))
    await until(lambda: calls(inside, "put"))
    second = await post("Put", key="b", json=large)
    assert (second.status_code, "bytes of large requests" in second.text) == (503, True)
    assert (await post("Get", space="other", key="k")).is_success
    inside.disk.set()
    assert (await first).is_success
    assert (await post("Put", key="b", json=large)).is_success
    assert inside.entry.errors == {"unavailable": 1}


async def test_a_token_revoked_while_its_call_is_held_up_gets_no_reply(inside, post, until):
    inside.disk.clear()
    put = asyncio.create_task(post("Put", "supervisor", key="k", json='"private"'))
    await until(lambda: calls(inside, "put"))
    watches = [asyncio.create_task(post("Watch", token, after_revision=0)) for token in ("agent", "supervisor")]
    await until(lambda: calls(inside, "watch") == 2)
    inside.gate.replace({digest: grant for digest, grant in inside.gate.tokens.items() if grant.name != "agent"})
    inside.disk.set()
    revoked, kept, _ = await asyncio.gather(*watches, put)
    assert (revoked.status_code, "revoked" in revoked.text) == (401, True)
    assert "private" in kept.text


async def test_a_body_past_the_limit_is_the_callers_mistake(inside, post):
    assert (await post("Put", key="k", json=" " * 17 * 2**20)).status_code == 413
    assert not inside.entry.errors
