"""`python -m tests.format.make NAME` writes a new fixture: a store that uses every feature, and what it must show.

Add one when the stored format gains something. Never write an existing one again: it stands for users' old stores.
"""

import asyncio
import dataclasses
import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from outrider_core.settings import DAY, HOUR, Link
from outrider_server.stores import open_store
from outrider_server.stores.base import Position
from tests.core.rules.flows import Flow
from tests.limits.plain import accepted
from tests.postgres import Postgres, programs
from tests.support import run_cli

HERE = Path(__file__).parent
# Retention and budget periods follow wall time, so the fixture is dated where they will not reach it.
YEAR_2200 = 7_258_118_400.0
LONG, MOMENT = 30 * DAY, 0.25
WORKFLOWS = """
x-patient: &patient {lease: 30d, timeout: 30d, queue_timeout: 30d, backoff: 1s}
workflows:
  default:
    stages:
      NEW: [{<<: *patient, target: reader, next: READ}]
      READ:
        - {<<: *patient, condition: "ctx.payload['ok']", target: checker, for_each: "ctx.payload['lines']",
           into: checked, max_parallel: 1, next: DONE}
  gated:
    stages:
      NEW: [{approval: "Go on?", next: [COOLING, DONE], deadline: 30d, default: DONE}]
      COOLING: [{delay: 30d, goto: DONE}]
  hasty:
    stages:
      NEW: [{target: reader, lease: 250ms, attempts: 1, fallback: [spare], next: DONE}]
"""
REPEATED = "Please fix the failing login test."


class Writer(Flow):
    """A space whose every call must succeed, and which remembers where its checkpoint was."""

    def __init__(self, folder):
        super().__init__(folder, (HERE / "config.yaml").read_text(encoding="utf-8") + WORKFLOWS)
        self.wall, self.checkpoint = YEAR_2200, None
        self.advance(0)

    def __getattr__(self, name):
        return lambda **fields: accepted(Flow.__getattr__(self, name)(**fields))

    def get_stuck(self, task):
        self.open_task(name=task, limits={"turns": 0})
        assert not Flow.__getattr__(self, "send")(task=task, agent="coder", to="qa", text="Done?").allowed

    def configure(self, section, **changes):
        changed = dataclasses.replace(getattr(self.settings, section), **changes)
        self.space.configure(dataclasses.replace(self.settings, **{section: changed}))

    def take_checkpoint(self):
        world = self.space.world
        self.checkpoint = Position(len(self.journal), world.revision, world.now), list(self.space.checkpoint(8192))

    async def save(self, store, name):
        for sequence, commit in enumerate(self.journal, 1):
            await store.append(name, sequence, commit)
        if self.checkpoint:
            position, chunks = self.checkpoint
            for part, chunk in enumerate(chunks):
                await store.write_chunk(name, position.sequence, part, chunk)
            await store.finish_checkpoint(name, position, len(chunks))
            while await store.prune(name):
                pass
        await store.scrub(name, len(self.journal))


def things_that_are_over(core, era):
    core.configure("limits", retry_window=1)
    core.put(key=f"{era}/gone", json="1", request_id="forgotten")
    core.space.configure(core.settings)
    core.delete(key=f"{era}/gone", overwrite=True)
    core.release_lock(key=era, token=core.acquire_lock(key=era).token)
    core.pause()
    core.unpause()

    for task in (f"{era}-done", f"{era}-purged"):
        core.open_task(name=task, labels={"era": era}, inputs_json={"query": '"login"'})
        core.open_task(task=task, agent="lead", name="child")
        core.send(task=task, agent="lead", to="child/worker", text="Look into the login page.")
        settled_late, left_open = (core.reserve(task=task, agent="lead", tokens=50).hold for _ in range(2))
        core.finish_task(task=task, exports_json='{"hits": 3}')
        core.settle(task=task, hold=settled_late, tokens=70)
        yield f"{task} hold", left_open
    core.purge_task(task=f"{era}-purged")
    core.get_stuck(f"{era}-cancelled")
    core.resolve(task=f"{era}-cancelled", action="ACTION_CANCEL", guidance="Not needed.")


def a_task_at_work(core, task):
    coder, qa = {"task": task, "agent": "coder"}, {"task": task, "agent": "qa"}
    core.open_task(name=task, limits={"cost_micros": 10**6, "time": 90 * DAY}, labels={"team": "wéb"})
    core.put(**coder, key="draft", json='{"id": 9007199254740993}')
    core.put(**qa, key="draft", json='"đủ 够"', overwrite=True)
    core.transact(**coder, writes=[{"key": "bytes", "data": b"\0\xff", "ttl_seconds": LONG}, {"key": "a", "json": "1"}])
    core.send(**coder, to="qa", text="The first draft is on the board.")
    core.take_delta(**qa)
    core.delete(**coder, key="a", overwrite=True)
    core.send(**coder, to="ops", text="Is the staging server up?")
    for _ in range(2):
        core.receive(task=task, agent="ops", ack_timeout_seconds=1)
        core.advance(1)
    for _ in range(2):
        core.send(**qa, to="coder", text=REPEATED)
    core.receive(**coder, max_messages=1, ack_timeout_seconds=LONG)
    core.charge(**coder, input_tokens=100, cached_tokens=40, output_tokens=10, model="my-model", request_id="once")
    guess = core.reserve(**coder, tokens=40, model="my-model").hold
    core.settle(**coder, hold=guess, input_tokens=40, model="my-model", estimated=True, context=f"{task} reply")
    yield f"{task} expired hold", core.reserve(**coder, tokens=30, ttl_seconds=1).hold
    yield f"{task} hold", core.reserve(**coder, tokens=800, model="my-model", ttl_seconds=LONG).hold
    yield f"{task} lock", core.acquire_lock(**coder, key="draft", ttl_seconds=LONG).token
    core.acquire_lock(**coder, key="src/", more_keys=["docs/"], prefix=True, ttl_seconds=LONG)
    core.put(key=f"{task}/shared", json="true", serial={"lane": task, "number": 7})


def a_run_at_work(core, task):
    core.start(task, lines=[10, 20])
    core.fail(*core.claim("reader"))
    core.advance(1)
    core.do("reader", {"ok": True})
    (first,) = core.claim("checker")
    core.fail(first)
    core.advance(1)
    (step,) = core.claim("checker")
    yield f"{task} step", {"task": task, "step": step.id, "token": step.token}


def labelled_work(core, era):
    """A label's budget with its alert, spending on both sides of a report to the rollup, and a label's pause."""
    labels = {"customer": era}
    budget = dataclasses.replace(core.settings.label_budgets["customer"]["*"], alert=True)
    chain = dataclasses.replace(core.settings.escalation, chain=(Link(webhook="http://127.0.0.1/"),))
    core.space.configure(
        dataclasses.replace(core.settings, label_budgets={"customer": {"*": budget}}, escalation=chain)
    )
    core.open_task(name=f"{era}-labelled", labels=labels)
    core.charge(task=f"{era}-labelled", agent="coder", tokens=90)
    core.space.report_usage()
    core.charge(task=f"{era}-labelled", agent="coder", tokens=5)
    core.pause(labels={"customer": "gone"})
    core.unpause(labels={"customer": "gone"})
    core.pause(labels=labels)
    core.space.configure(core.settings)


def runs_that_wait(core, era):
    for task in (f"{era}-delayed", f"{era}-asking"):
        core.start_workflow(workflow="gated", id=task)
    approval = core.get_task(task=f"{era}-delayed").status.escalation
    core.resolve(escalation=approval, action="ACTION_CHOOSE", to="COOLING", decided_by="a tester")


def deadlines_about_to_pass(core):
    core.configure("escalation", chain=(Link(timeout=MOMENT),))
    core.get_stuck("stuck")
    core.open_task(name="t")
    core.put(key="k", json="1", ttl_seconds=MOMENT)
    core.acquire_lock(key="k", ttl_seconds=MOMENT)
    core.reserve(task="t", tokens=9, ttl_seconds=MOMENT)
    core.send(task="t", agent="a", to="b", text="Hello.")
    core.receive(task="t", agent="b", ack_timeout_seconds=MOMENT)
    core.start_workflow(workflow="hasty", id="run")
    core.claim("reader")


def views(core):
    """Every read that shows something, with the reply of the space that wrote the store."""
    roots = [status.id for status in core.list_tasks().tasks]
    tasks = [*roots, *(f"{root}/child" for root in roots if root.endswith(("-done", "-purged")))]
    reads = [("list_tasks", {}), ("list_escalations", {}), ("list_escalations", {"approvals": True})]
    for task in ["", *tasks]:
        reads += [("list_entries", {"task": task}), ("list_locks", {"task": task})]
    for task in tasks:
        reads += [("get_task", {"task": task, "with_result": True})]
        reads += [(name, {"task": task}) for name in ("get_cost", "get_trace", "list_dead_letters")]
    for era in ("old", "new"):
        reads += [("get_history", {"task": f"{era}-work", "key": key}) for key in ("draft", "a")]
        reads += [("get_history", {"key": f"{era}/gone"})]
    for name, fields in reads:
        reply = getattr(core, name)(**fields)
        shown = MessageToDict(reply, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
        yield {"call": name, "request": fields, "reply": shown}


async def make(folder, scratch):
    core, ticking, ids = Writer(scratch), Writer(scratch), {}
    for era in ("old", "new"):  # the first goes into the checkpoint, and the second stays in the journal
        ids.update(things_that_are_over(core, era))
        ids.update(a_task_at_work(core, f"{era}-work"))
        ids.update(a_run_at_work(core, f"{era}-run"))
        core.get_stuck(f"{era}-stuck")
        core.pause(agent=f"{era}-idler", note="on leave")
        labelled_work(core, era)
        runs_that_wait(core, era)
        core.advance(2 * HOUR)
        if era == "old":
            core.take_checkpoint()
    deadlines_about_to_pass(ticking)

    store = await open_store(str(scratch / "store.sqlite"))
    await core.save(store, "default")
    await ticking.save(store, "ticking")
    await store.close()
    lines = ",\n".join(json.dumps(view, ensure_ascii=False) for view in views(core))
    folder.mkdir()
    (folder / "store.sqlite").write_bytes((scratch / "store.sqlite").read_bytes())
    (folder / "expected.json").write_text(f'{{"ids": {json.dumps(ids)},\n"views": [\n{lines}\n]}}\n', encoding="utf-8")


def copy_to_other_forms(folder, scratch):
    """A backup, and the same store as PostgreSQL holds it."""
    backup = folder / "store.backup"
    run_cli("backup", backup, "--store", scratch / "store.sqlite", check=True)
    with Postgres() as postgres:
        run_cli("restore", backup, "--store", url := postgres.new_database(), check=True)
        dump = subprocess.check_output([programs() / "pg_dump", "--no-owner", url], text=True)
    statements = [line for line in dump.splitlines(keepends=True) if not re.match(r"--|\\(un)?restrict|$", line)]
    (folder / "postgres.sql.gz").write_bytes(gzip.compress("".join(statements).encode(), mtime=0))


if __name__ == "__main__":
    if len(sys.argv) != 2 or (HERE / sys.argv[1]).exists():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(make(HERE / sys.argv[1], Path(temporary)))
        copy_to_other_forms(HERE / sys.argv[1], Path(temporary))
