import csv
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from outrider import BudgetExceeded, Refused
from outrider_server.cli import build_app
from tests.support import eventually, run_cli


def spend(task, dollars, agent="coder"):
    return task.agent(agent).charge(input_tokens=round(dollars * 1000), model="big")


def test_label_and_space_budgets_bind_under_concurrency_and_name_themselves(site):
    client = site.client()

    def one_request(customer):
        child = client.open_task(labels={"customer": customer}).child()
        try:
            child.agent("coder").reserve(input_tokens=3_000, model="big", wait=20).settle(input_tokens=3_000)
        except BudgetExceeded as refused:
            return refused

    with ThreadPoolExecutor(16) as pool:
        refusals = list(filter(None, pool.map(one_request, ["globex", "initech", "acme"] * 20)))
    assert sorted((it.reason, it.limit.label) for it in refusals) == [
        ("label_budget", f"customer={name}") for name in ("globex", "initech") for _ in range(4)
    ]
    assert all(fact in str(refusals[0]) for fact in (refusals[0].limit.label, "48.00 USD", "50.00 USD"))
    client.open_task("next", labels={"customer": "globex"})
    (budget,) = site.json("limits", "next")["budgets"]
    assert (budget["label"], budget["per"], budget["remaining"]["cost_micros"]) == (
        "customer=globex",
        "month",
        2_000_000,
    )

    spend(site.client("elsewhere").open_task(labels={"customer": "globex"}), 49)
    for space in ("cust-1", "cust-2"):
        spend(task := site.client(space).open_task(), 0.9)
        with pytest.raises(BudgetExceeded, match="this week's"):
            spend(task, 0.2)


def test_the_webhook_hears_once_of_80_and_once_of_100_percent(connect, hook):
    client = connect("""
    label_budgets: {customer: {"*": {per: month, max_tokens: 1000}}}
    escalation: {chain: [{webhook: "${HOOK_ADDRESS}"}]}
    """)
    coder = client.open_task(labels={"customer": "@here"}).agent("coder")
    for tokens in (700, 100, 100, 100):
        coder.charge(tokens)
    with pytest.raises(BudgetExceeded):
        coder.charge(1)
    bodies = sorted((json.loads(hook.posts.get(timeout=20).body) for _ in range(2)), key=lambda it: it["percent"])
    assert [(it["percent"], it["budget"]["label"]) for it in bodies] == [
        (80, "customer=@here"),
        (100, "customer=@here"),
    ]
    assert "@here" not in bodies[0]["text"]
    client.process.stop()
    assert hook.posts.empty()


def test_usage_adds_up_across_spaces_and_agrees_with_the_tasks_after_a_kill_and_a_late_settlement(site):
    web, data = site.client("a").open_task(labels={"team": "web"}), site.client("b").open_task(labels={"team": "data"})
    spend(web.child(), 3)
    spend(data, 5, agent="qa")
    spend(site.client("b").open_task(), 1)
    late = web.agent("coder").reserve(input_tokens=10, model="small")
    web.finish()
    site.sidecars[0].restart(signal.SIGKILL)
    late.settle(input_tokens=700)

    assert site.json("usage", "--since", "7d", "--by", "label:team,model") == [
        {"label:team": "data", "model": "big", "tokens": 5_000, "cost_micros": 5_000_000},
        {"label:team": "web", "model": "big", "tokens": 3_000, "cost_micros": 3_000_000},
        {"label:team": "", "model": "big", "tokens": 1_000, "cost_micros": 1_000_000},
        {"label:team": "web", "model": "small", "tokens": 700, "cost_micros": 700},
    ]
    by_space = {row["space"]: row["cost_micros"] for row in site.json("usage")}
    assert by_space == {"a": web.status().spent.cost_micros, "b": 6_000_000}
    assert site.json("usage", "--until", "2d") == []
    assert "9.0007" in site.run("usage", "--by", "agent,day")
    assert "use space, model, agent, day or label:NAME" in site.run("usage", "--by", "team", status=1)


def test_usage_outlives_retention_and_its_csv_keeps_text_as_text(connect):
    client = connect("limits: {retention: 100ms}")
    values = ["=cmd()", "+1", "007", 'a,"b"', "line\nbreak"]
    for number, value in enumerate(values):
        (task := client.open_task(labels={"team": value})).agent("coder").charge(100 - number)
        task.finish()
    eventually(lambda: not any(client.tasks()))
    printed = run_cli("usage", "--by", "label:team", "--csv", "--address", client.process.address).stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert [row["label:team"] for row in rows] == ["'=cmd()", "'+1", "'007", 'a,"b"', "line\\nbreak"]
    assert [row["tokens"] for row in rows] == ["100", "99", "98", "97", "96"]


def test_a_limit_can_be_raised_and_lowered(site):
    task = site.client().open_task("job", max_cost_micros=2_000_000)
    spend(task, 1.5)
    assert "5.50 USD" in site.run("limits", "job", "--add-cost", "5")
    spend(task, 1)
    assert site.json("limits", "job", "--max-cost", "2.75")["remaining"]["cost_micros"] == 250_000
    with pytest.raises(BudgetExceeded, match=r"2\.75 USD"):
        spend(task, 0.3)
    assert "--max-cost" in site.run("limits", "job", "--max-cost", "five", status=1)
    assert "no limit of tokens" in site.run("limits", "job", "--add-tokens", "5", status=1)


def test_a_customer_can_be_paused_cancelled_and_purged(site):
    client, label = site.client(), ("--label", "customer=globex")
    theirs = [client.open_task(labels={"customer": "globex"}) for _ in range(3)]
    other = client.open_task(labels={"customer": "initech"})
    for task in (*theirs, other):
        spend(task, 1)
        task.board.put("k", "private")
    child = theirs[0].child()

    site.run("pause", *label, "--note", "unpaid")
    for task in (child, newcomer := client.open_task(labels={"customer": "globex"})):
        with pytest.raises(Refused, match="unpaid"):
            spend(task, 1)
    spend(other, 1)
    site.run("unpause", *label)
    spend(newcomer, 1)

    assert "4 with that label are unfinished" in site.run("purge", *label, status=1)
    site.run("cancel", *label)
    assert site.json("purge", *label, "--remove-labels") == {"purged": 4, "unfinished": 0}
    assert [(task.board.get("k"), task.status().labels) for task in theirs] == [(None, {})] * 3
    assert (other.status().state, other.board.get("k").value) == ("running", "private")
    by_customer = {row["label:customer"]: row["cost_micros"] for row in site.json("usage", "--by", "label:customer")}
    assert by_customer == {"": 4_000_000, "initech": 2_000_000}


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ("space_budgets: {a: {per: day}}", "caps nothing"),
        ('space_budgets: {"cust-?": {per: day, max_cost: 1}}', "only * is special"),
        ('label_budgets: {"customer=a": {"*": {per: day, max_cost: 1}}}', "exact name"),
        ('label_budgets: {customer: {"*": {per: day, max_cost: 1, alert: true}}}', "it has none"),
        ("{built_in_prices: false, profiles: {default: {max_cost: 1}}}", "no model has a price"),
        ("{mode: shadow, shadow: [repeat]}", "shadow mode already"),
        ("escalation: {default: cancel}", "there is no chain"),
        ("profiles: {default: {silence: 30d}}", "idle_task cancels"),
    ],
)
def test_check_warns_of_a_setting_that_can_have_no_effect(tmp_path, config, warning):
    (path := tmp_path / "outrider.yaml").write_text(config)
    assert warning in CliRunner().invoke(build_app("check"), ["check", str(path)]).output
