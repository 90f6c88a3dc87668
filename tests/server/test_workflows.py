"""The manual's tables, and reloading, on a real sidecar."""

import asyncio
import re
import signal
from pathlib import Path

import pytest

from outrider import AsyncClient, Refused
from tests.support import eventually

MANUAL = (Path(__file__).parents[2] / "docs/workflows.md").read_text(encoding="utf-8")
_, SMALLEST, FULL, _ = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


async def test_the_smallest_and_the_full_table_run_to_their_ends(serve):
    handlers = {
        "invoice_reader": lambda step: step.done({"read": True}, stage="DONE"),
        "table_reader": lambda step: step.done({"lines": [0] * step.payload["size"]}),
        "stamp_reader": lambda step: step.done({"paid": True}),
        "auditor": lambda step: step.done({"ok": "by" in step.payload, "by": "auditor"}),
        "bookkeeper": lambda step: step.done({"ok": False}),
    }
    async with AsyncClient(serve(SMALLEST + FULL).address) as sidecar:
        for name, handler in handlers.items():
            sidecar.worker(name)(handler)
        workers = asyncio.create_task(sidecar.run_workers())
        simple = await sidecar.start(payload={"kind": "invoice"})
        long, short = [await sidecar.start("invoices", payload={"size": size}) for size in (21, 1)]

        assert await simple.result(wait=20) == {"kind": "invoice", "read": True}
        assert await long.result(wait=20) == {"size": 21, "lines": [0] * 21, "paid": True, "ok": True, "by": "auditor"}
        (escalation,) = await sidecar.escalations(wait=20)
        assert (escalation.task, escalation.reason) == (short, "rule_escalated")
        assert [entry.agent for entry in await short.trace()].count("bookkeeper") == 3
        await escalation.resume(payload={"ok": True})
        assert (await short.status()).stage == "DONE"
        workers.cancel()
        await asyncio.wait([workers])


def test_a_task_keeps_its_version_through_a_reload_and_a_restart_until_retried_on_the_latest(connect, tmp_path):
    def table(end):
        stages = f"""{{开始: [{{condition: "ctx.payload.get('go')", goto: {end}}}]}}"""
        return f"# bảng\r\nworkflows: {{default: {{start: 开始, terminal: [{end}], stages: {stages}}}}}\r\n"

    def ends_at():
        return sidecar.start(payload={"go": True}).status().stage

    sidecar, path = connect(table("OLD")), tmp_path / "outrider.yaml"
    kept, moved = sidecar.start(), sidecar.start()
    path.write_bytes(table("NO").encode("utf-16"))
    eventually(lambda: ends_at() == "NO")
    sidecar.process.restart()

    with pytest.raises(Refused, match="no stage 'NO'"):
        moved.retry("NO")
    moved.retry(latest_workflow=True)
    for escalation in sidecar.escalations():
        escalation.resume(payload={"go": True})
    assert (kept.status().stage, moved.status().stage) == ("OLD", "NO")

    path.write_text(table("ON"), encoding="utf-8-sig")
    sidecar.process.process.send_signal(signal.SIGHUP)
    eventually(lambda: ends_at() == "ON")
