"""For the tests and the benchmark: how to start Chromium, a sidecar with its console, and a crowded space."""

import asyncio
import shutil
import socket
from functools import partial

from outrider import AsyncClient, Client
from outrider_server.process import SidecarProcess
from tests.support import PLENTY

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# With these Chromium contacts nothing but the pages that it is sent to.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def with_console(*flags, **options):
    """The sidecar's `console` is its URL, which a restart keeps, and its `client(space)` connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    process = SidecarProcess(flags=["--console", address, *flags], **options)
    process.console = f"http://{address}"
    process.client = partial(Client, process.address)
    return process


async def crowd(address, messages):
    """Opens 10,000 tasks, finishes half of them, and fills one more, called `long`, with messages."""
    async with AsyncClient(address) as client:
        for start in range(0, 10_000, 500):
            numbers = range(start, start + 500)
            tasks = await asyncio.gather(*(client.open_task(f"task-{n}", labels={"n": str(n)}) for n in numbers))
            await asyncio.gather(*(task.finish() for task in tasks[::2]))
        agent = (await client.open_task("long", **PLENTY)).agent("sorter")
        for number in range(1, messages + 1):
            assert await agent.send("support", f"Ticket {number} is sorted.", verdict_only=True)
