import asyncio
import contextlib
import json

import mcp
import pytest
from mcp.types import Implementation

from tests.coding_agents.conftest import OUTRIDER
from tests.support import eventually, free_port


@pytest.fixture
def connect(variables, tmp_path):
    """Gives `call`, with the SDK's own client as its `client`."""

    @contextlib.asynccontextmanager
    async def open_one(program="mcp", **more):
        server = mcp.StdioServerParameters(
            command=OUTRIDER[0], args=[*OUTRIDER[1:], "mcp"], env=variables | more, cwd=tmp_path
        )
        async with mcp.Client(server, client_info=Implementation(name=program, version="1")) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            call.client = client
            yield call

    return open_one


async def test_two_connections_are_two_agents_that_share_the_board_locks_and_mail(connect, sidecar):
    sidecar.open_task("job", max_cost_micros=2_500_000).agent("coder").charge(40)
    async with connect() as first, connect(OUTRIDER_RUN="job") as second:
        tools = {tool.name: tool.annotations for tool in (await first.client.list_tools()).tools}
        only_read = {name for name, hints in tools.items() if hints.read_only_hint}
        assert (len(tools), only_read) == (9, {"board_list", "board_read", "board_locks", "budget_left"})

        version = (await first("board_write", key="plan", value="mine", version=0))["version"]
        conflict = await second("board_write", key="plan", value="theirs", version=0)
        assert (conflict["value"], conflict["version"], "Merge your change" in conflict["error"]) == (
            "mine",
            version,
            True,
        )

        assert await first("board_lock", key="notes/", prefix=True) == {"locked": "notes/"}
        holder = (await second("board_lock", key="notes/a"))["holder"]
        assert "is locked by" in (await second("board_write", key="notes/a", value="x", version=0))["error"]
        assert (await first("board_write", key="notes/a", value="x", version=0))["written"] == "notes/a"
        assert [lock["yours"] for lock in (await second("board_locks"))["locks"]] == [False]

        sender = (await second("mail_send", to=holder, text="May I have the notes?"))["you"]
        assert (await first("mail_receive"))["messages"] == [{"from": sender, "text": "May I have the notes?"}]
        assert (await first("mail_receive"))["messages"] == []
        assert (await second("budget_left"))["left"] == {"tokens": 19_960, "turns": 5, "cost": "2.50 USD"}

        sidecar.board.break_lock("notes/")
        assert "Lock it again" in (await first("board_write", key="other", value="x", version=0))["error"]
        assert (await first("board_write", key="other", value="x", version=0))["written"] == "other"
        await second("board_lock", key="plan")
    eventually(lambda: not sidecar.board.locks(), within=5)


@pytest.mark.integration
async def test_its_leases_are_renewed_while_it_lives(connect, sidecar):
    async with connect() as call:
        await call("board_lock", key="plan")
        await asyncio.sleep(12)
        assert sidecar.board.locks()[0].expires_in > 20


async def test_a_locked_folder_binds_other_agents_hooks_and_not_its_own(connect, session, file):
    async with connect("codex-mcp-client") as own:
        assert await own("board_lock", key="./src", prefix=True) == {"locked": f"{file.parent}/"}
        assert session("codex", "one").edit(file, "second") is None
        await own("board_unlock", key="./src")
    async with connect() as other:
        await other("board_lock", key="./src/", prefix=True)
        assert "everything under" in session("codex", "one").edit(file, "lost")


async def test_a_path_locks_what_it_names_whatever_prefix_says(connect, file):
    async with connect() as call:
        assert "null character" in await call("board_lock", key="./a\0")
        assert await call("board_lock", key="./src/login.py", prefix=True) == {"locked": str(file)}
        assert "error" not in await call("board_unlock", key="./src/login.py")
        assert await call("board_lock", key="./src") == {"locked": f"{file.parent}/"}
        assert (await call("board_locks"))["locks"][0]["prefix"]
        assert await call("board_unlock", key="./src") == {"unlocked": f"{file.parent}/"}


async def test_its_own_locks_are_not_taken_for_anothers_or_for_wider_than_they_are(connect):
    async with connect() as call:
        await call("board_lock", key="notes")
        assert "Unlock it first" in (await call("board_lock", key="notes", prefix=True))["error"]
        await call("board_lock", key="src/", prefix=True)
        assert await call("board_lock", key="src/", prefix=True) == {"locked": "src/"}
        assert await call("board_lock", key="src/a") == {"locked": "src/"}
        assert "Unlock it first" in (await call("board_lock", key="s", prefix=True))["error"]


@pytest.mark.parametrize("named", [{}, {"OUTRIDER_AGENT": "coder", "OUTRIDER_TASK": "job"}], ids=["unnamed", "named"])
async def test_it_locks_what_its_own_hook_has_leased_and_keeps_that_past_the_turn(connect, session, file, named):
    (agent := session("claude", "one", **named)).edit(file, "second")
    async with connect("claude-code", **named) as call:
        assert await call("board_lock", key="./src") == {"locked": f"{file.parent}/"}
        assert session("claude", "one", helper="a", **named).edit(file, "third") is None
        agent.end_turn()
        assert [lock["yours"] for lock in (await call("board_locks"))["locks"]] == [True]


async def test_the_hooks_notes_are_not_listed(connect, session, file):
    session("claude", "one").edit(file, "second")
    async with connect() as call:
        assert (await call("board_list", prefix=""))["keys"] == []


async def test_a_token_binds_it_and_a_sidecar_that_is_absent_is_an_error(connect, serve, tmp_path):
    (tokens := tmp_path / "tokens.yaml").write_text(
        'tokens: [{name: t, secret: a-secret-of-16-letters, role: agent, spaces: ["*"], agents: [coder]}]'
    )
    guarded = {
        "OUTRIDER_ADDRESS": serve(flags=["--tokens", tokens]).address,
        "OUTRIDER_TOKEN": "a-secret-of-16-letters",
    }
    async with connect(**guarded, OUTRIDER_AGENT="qa") as call:
        assert "may not act as agent 'qa'" in await call("board_lock", key="k")
    async with connect(OUTRIDER_ADDRESS=f"127.0.0.1:{free_port()}") as call:
        assert "outrider serve" in await call("board_read", key="k")
