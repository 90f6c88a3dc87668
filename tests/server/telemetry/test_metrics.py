import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from outrider import Client, Conflict, InvalidCall
from outrider_server.frontends.http.listener import listening
from outrider_server.frontends.http.metrics import application
from outrider_server.process import SidecarProcess
from outrider_server.telemetry import metrics
from tests.support import eventually

CONFIG = """
prices: {m: {input: 2, output: 10}}
stages: {NEW: [{target: reader, next: DONE}]}
"""


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    (config := folder / "outrider.yaml").write_text(CONFIG)
    with (
        (folder / "log").open("wb") as log,
        SidecarProcess(folder / "db", config, log=log, flags=["--metrics", "127.0.0.1:0"]) as process,
    ):
        process.url, process.config = re.findall(r"metrics are at (\S+)", (folder / "log").read_text())[0], config
        yield process


def families(process):
    return list(text_string_to_metric_families(httpx.get(process.url, trust_env=False).text))


def scrape(process, space=None):
    """One space's samples, or those of none, by name and other labels."""
    samples = [sample for family in families(process) for sample in family.samples]
    return {
        " ".join([sample.name.removeprefix("outrider_"), *sample.labels.values()]): sample.value
        for sample in samples
        if sample.labels.pop("space", None) == space
    }


def test_calls_refusals_spend_and_depths_are_counted(process):
    with Client(process.address, "counted") as sidecar:
        coder = sidecar.open_task(max_turns=1).agent("coder")
        sidecar.board.put("k", 1)
        with pytest.raises(Conflict):
            sidecar.board.put("k", 2)
        with pytest.raises(InvalidCall):
            sidecar.board.put("", 2)
        for _ in range(5):
            coder.reserve(100).settle(60)
        coder.charge(input_tokens=1000, output_tokens=100, model="m")
        assert [coder.send("qa", text, tokens=7).allowed for text in ("one", "two")] == [True, False]
        coder.receive(wait=0.01)
        sidecar.start()
    found = scrape(process, "counted")
    by_use = [found.pop(name) for name in list(found) if name.startswith("space_bytes_by_use")]
    assert found.pop("space_bytes") == sum(by_use) > 0
    calls = {"open_task": 1, "put": 3, "reserve": 5, "settle": 5, "charge": 1, "send": 2, "receive": 1}
    assert {name: value for name, value in found.items() if value} == {
        **{f"calls_total {operation}": count for operation, count in calls.items()},
        "calls_total start_workflow": 1,
        "refusals_total conflict": 1,
        "refusals_total turn_limit": 1,
        "spent_tokens_total": 1407,
        "spent_cost_micros_total": 3000,
        "queued_steps reader": 1,
        "unacknowledged_messages": 1,
        "open_escalations": 1,
        "tasks": 2,
    }
    overall = scrape(process)
    assert overall["errors_total invalid_argument"] == 1
    assert overall["commit_seconds_count"] >= 16
    assert overall["commit_seconds_sum"] > 0


def test_a_late_settlement_lowers_no_counter(process):
    with Client(process.address, "late") as sidecar:
        hold = sidecar.open_task().agent("coder").reserve(100, ttl=0.01)
        eventually(lambda: scrape(process, "late")["spent_tokens_total"])
        hold.settle(30)
    found = scrape(process, "late")
    assert (found["spent_tokens_total"], found["refunded_tokens_total"]) == (130, 100)


def test_a_failed_reload_is_counted(process):
    assert scrape(process)["reload_failures_total config"] == 0
    process.config.write_text("nonsense: 1")
    assert eventually(lambda: scrape(process)["reload_failures_total config"], 60) == 1


def test_a_users_name_forges_no_series(process):
    with Client(process.address, 'x"} 1\nforged{a="\x1b') as sidecar:
        sidecar.board.get("k")
    assert all(family.name.startswith(("outrider_", "process_")) for family in families(process))


def test_labels_are_bounded_and_stay_put():
    label = metrics.Labels(2)
    assert [label(name) for name in ("a", "b" * 999, "c", "a")] == ["a", "b" * 64, "(other)", "a"]


def test_the_manual_lists_every_metric(process):
    page = (Path(__file__).parents[3] / "docs/operations.md").read_text()
    served = {family.name for family in families(process) if family.name.startswith("outrider_")}
    assert set(re.findall(r"`(outrider_\w+?)(?:_total)?`", page)) == served


def test_the_format_is_the_one_asked_for_and_there_is_no_other_page(process):
    with httpx.Client(trust_env=False) as client:
        plain = client.get(f"{process.url}?ignored")
        opened = client.get(process.url, headers={"Accept": "application/openmetrics-text; version=1.0.0"})
        other = client.get(process.url.removesuffix("metrics"))
    assert plain.headers["Content-Type"].startswith("text/plain; version=")
    assert opened.headers["Content-Type"].startswith("application/openmetrics-text")
    assert opened.text.endswith("# EOF\n")
    assert (other.status_code, other.text) == (404, "the metrics are at /metrics\n")


async def test_a_guarded_page_needs_a_token_that_may_see_every_space(inside):
    app = application(metrics.Metrics(inside.entry, inside.owned, None, []), inside.gate)
    async with listening(app, "metrics", "127.0.0.1", 0, None) as url, httpx.AsyncClient(trust_env=False) as client:
        names = ("monitor", "agent", "supervisor", "unknown")
        replies = [await client.get(f"{url}/metrics", headers={"Authorization": f"Bearer {name}"}) for name in names]
    assert [reply.status_code for reply in replies] == [200, 403, 200, 401]
    assert replies[-1].headers["WWW-Authenticate"] == "Bearer"


def test_a_sidecar_without_http_does_not_import_it():
    check = "import sys, outrider_server.app; sys.exit(bool({'aiohttp', 'prometheus_client'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
