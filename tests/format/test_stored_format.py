"""Every release must open the stores that earlier ones wrote. If this fails, mend the code and never the fixture."""

import gzip
import itertools
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from outrider.v1 import common_pb2 as common
from outrider.v1 import tasks_pb2 as tasks
from outrider_core.state import events
from outrider_server.process import SidecarProcess
from tests.limits.plain import PlainCaller, accepted
from tests.postgres import programs
from tests.support import eventually, run_cli

HERE = Path(__file__).parent
FIXTURES = sorted(store.parent for store in HERE.glob("*/store.sqlite"))
# These move on while the copy is served.
RUNNING_CLOCKS = ("expires_in", "delay_ends_in", "time")
# The end of a budget's period follows the day on which the test runs.
FROM_THE_CALENDAR = ("ends_at",)
either_era = pytest.mark.parametrize("era", ["old", "new"], ids=["checkpoint", "journal"])


def from_sqlite(fixture, scratch, _):
    return shutil.copyfile(fixture / "store.sqlite", scratch / "outrider.db")


def from_backup(fixture, scratch, _):
    run_cli("restore", fixture / "store.backup", "--store", scratch / "outrider.db", check=True)
    return scratch / "outrider.db"


def from_postgres(fixture, _, request):
    url = request.getfixturevalue("postgres").new_database()
    dump = gzip.decompress((fixture / "postgres.sql.gz").read_bytes())
    subprocess.run([programs() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url], input=dump, check=True)
    return url


@pytest.fixture(
    scope="module",
    params=list(itertools.product(FIXTURES, (from_sqlite, from_backup, from_postgres))),
    ids=lambda param: f"{param[0].name}-{param[1].__name__}",
)
def opened(request, tmp_path_factory):
    """A sidecar on a copy, and all that it shows before any test has changed it."""
    fixture, copy = request.param
    expected = json.loads((fixture / "expected.json").read_text(encoding="utf-8"))
    store = copy(fixture, tmp_path_factory.mktemp("format"), request)
    with SidecarProcess(store, HERE / "config.yaml") as sidecar, PlainCaller(sidecar.address) as call:
        yield call, expected, [getattr(call, view["call"])(**view["request"]) for view in expected["views"]]


@pytest.fixture
def call(opened):
    return opened[0]


@pytest.fixture
def ids(opened):
    return opened[1]["ids"]


def like(actual, expected, name=""):
    """`actual`, without the fields that later releases have added or the time that has passed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: like(actual.get(key), value, key) for key, value in expected.items()}
    if isinstance(expected, list) and len(actual or ()) == len(expected):
        return list(map(like, actual or (), expected))
    has_run_on = name in RUNNING_CLOCKS and actual == pytest.approx(expected, abs=120)
    return expected if has_run_on or name in FROM_THE_CALENDAR else actual


def kinds_in(folder, query):
    with closing(sqlite3.connect(f"{(folder / 'store.sqlite').as_uri()}?immutable=1", uri=True)) as db:
        return {type(event) for (stored,) in db.execute(query) for event in events.decode(stored)}


def test_the_fixtures_hold_every_kind_of_event_and_each_has_a_checkpoint_and_an_archive():
    stored = set()
    for folder in FIXTURES:
        assert events.Remembered in kinds_in(folder, "SELECT records FROM chunks")
        assert events.Hold in kinds_in(folder, "SELECT records FROM archive")
        stored |= kinds_in(folder, "SELECT events FROM journal") | kinds_in(folder, "SELECT records FROM chunks")

    assert stored == set(events.Event.__subclasses__()), "add a fixture with `python -m tests.format.make NAME`"


def test_a_client_sees_all_that_the_writer_saw(opened):
    _, expected, replies = opened
    for view, reply in zip(expected["views"], replies, strict=True):
        shown = MessageToDict(reply, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
        assert like(shown, view["reply"]) == view["reply"], (view["call"], view["request"])


@either_era
def test_a_lock_still_binds_and_its_token_still_opens_it(call, ids, era):
    draft, token = {"task": f"{era}-work", "key": "draft"}, ids[f"{era}-work lock"]

    assert call.put(**draft, json="1", overwrite=True).refusal.lock.holder == "coder"
    accepted(call.put(**draft, json="1", overwrite=True, fences=[{"key": "draft", "token": token}]))
    accepted(call.release_lock(**draft, token=token))
    assert call.acquire_lock(**draft).token > token


@either_era
def test_holds_can_be_settled_whether_live_expired_or_archived(call, ids, era):
    work, done = f"{era}-work", f"{era}-done"

    assert call.settle(task=work, hold=ids[f"{work} hold"], tokens=640).cost_micros == 6_400
    accepted(call.settle(task=work, hold=ids[f"{work} expired hold"], tokens=20))
    status = call.get_task(task=work).status
    assert (status.held.tokens, status.unconfirmed_tokens, status.overrun_tokens) == (0, 0, 0)
    assert call.settle(task=done, hold=ids[f"{done} hold"], tokens=5).overrun_tokens == 5


@either_era
def test_a_retry_gets_its_first_reply(call, era):
    task, usage = f"{era}-work", {"input_tokens": 100, "cached_tokens": 40, "output_tokens": 10, "model": "my-model"}
    spent = call.get_task(task=task).status.spent.tokens

    assert call.charge(task=task, agent="coder", **usage, request_id="once").cost_micros == 260
    assert call.get_task(task=task).status.spent.tokens == spent
    again = call.put(key=f"{task}/shared", json="true", serial={"lane": task, "number": 7})
    assert accepted(again).version == call.get(key=f"{task}/shared").entry.version


@either_era
def test_mail_deltas_loops_and_pauses_go_on_from_where_they_were(call, era):
    task = f"{era}-work"

    (second,) = call.receive(task=task, agent="coder").messages
    assert (second.sequence, second.deliveries, second.sender) == (2, 1, "qa")
    assert call.resend_dead_letters(task=task).resent == 1
    changes = {change.entry.key: change for change in call.take_delta(task=task, agent="qa").changes}
    assert ("bytes" in changes, changes["a"].entry.deleted, changes["a"].seen.json) == (False, True, "1")
    assert "on leave" in call.charge(task=task, agent=f"{era}-idler", tokens=1).refusal.message
    assert call.send(task=task, agent="qa", to="coder", text=second.text).refusal.evidence.count == 3


@either_era
def test_a_run_finishes_by_the_workflow_that_was_stored_with_it(call, ids, era):
    accepted(call.complete_step(**ids[f"{era}-run step"], result_json='"first"'))
    (step,) = call.claim_steps(agent="checker").steps
    accepted(call.complete_step(task=step.task, step=step.id, token=step.token, result_json=step.item_json))

    ended = call.get_task(task=f"{era}-run", with_result=True)
    assert ended.status.state == tasks.TASK_STATE_DONE
    assert json.loads(ended.result_json) == {"lines": [10, 20], "ok": True, "checked": ["first", 20]}


@either_era
def test_an_escalation_is_still_with_its_arbiter(call, era):
    task = f"{era}-stuck"

    assert call.send(task=task, agent="coder", to="qa", text="Done?").refusal.reason == common.REASON_TASK_SUSPENDED
    accepted(call.resolve(task=task, agent="judge", action="ACTION_RESUME", guidance="Ship it.", add={"turns": 1}))
    assert [message.text for message in call.receive(task=task, agent="qa").messages] == ["Ship it."]
    assert call.send(task=task, agent="coder", to="qa", text="Done?").allowed


def test_stored_deadlines_still_pass(call):
    def ticking(name, **fields):
        return getattr(call, name)(space="ticking", **fields)

    eventually(lambda: ticking("get_task", task="stuck").status.state == tasks.TASK_STATE_CANCELLED)
    assert not ticking("list_entries").entries
    assert not ticking("list_locks").locks
    assert ticking("get_task", task="t").status.unconfirmed_tokens == 9
    assert [message.deliveries for message in ticking("receive", task="t", agent="b").messages] == [2]
    assert [step.task for step in ticking("claim_steps", agent="spare").steps] == ["run"]
