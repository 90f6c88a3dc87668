import json
import pickle
from decimal import Decimal

import pytest

from outrider_core.routing.table import Rule, Workflow
from outrider_core.settings import Price, Settings
from outrider_server.config import ConfigError, json_schema, load, review

STAGES = "stages:\n  A:\n    - target: reader\n"
HOOK = "escalation: {chain: [{webhook: '${OUTRIDER_TEST_HOOK}'}]}"


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "---\n", "{}", "profiles:\nlimits:\n", "x-spare: 1"])
def test_an_empty_file_is_the_defaults(write, content):
    assert load(write(content)) == Settings()


def test_stages_alone_are_the_default_workflow(write):
    settings = load(write(f"mode: shadow\n{STAGES}"))
    assert settings.mode == "shadow"
    assert settings.workflows == {
        "default": Workflow("default", "A", ("DONE",), {"A": (Rule("A[1]", target="reader"),)})
    }


def test_a_named_workflow_starts_and_ends_like_the_default_one(write):
    workflow = load(write("workflows: {w: {stages: {A: [{target: a, next: DONE, fallback: b}]}}}")).workflows["w"]
    assert workflow == Workflow(
        "w", "A", ("DONE",), {"A": (Rule("A[1]", target="a", next=("DONE",), fallback=("b",)),)}
    )


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("30", 30), ("'30'", 30), ("0.5", 0.5), ("500ms", 0.5), ("5m", 300), ("1h30m", 5_400), ("7d", 604_800)],
)
def test_durations_take_units(write, written, seconds):
    assert load(write(f"limits: {{retention: {written}}}")).limits.retention == seconds


@pytest.mark.parametrize(("written", "size"), [("20_000", 20_000), ("2MiB", 2**21), ("1.5 KiB", 1_536), ("1MB", 10**6)])
def test_sizes_take_units(write, written, size):
    assert load(write(f"limits: {{value_bytes: {written}}}")).limits.value_bytes == size


def test_prices_are_exact(write):
    assert load(write("prices: {m: {input: 0.1, output: 3}}")).prices == {"m": Price(Decimal("0.1"), Decimal(3))}


def test_null_lifts_a_limit(write):
    assert load(write("profiles: {p: {max_tokens: null}}")).profiles["p"].max_tokens is None


def test_talk_takes_pairs_of_agents_or_an_agent_and_a_group(write):
    settings = load(write("agents: [a, b]\ngroups: {all: [a, b]}\ntalk: [[a, b], [b, all]]"))
    assert settings.talk == {("a", "b"), ("b", "all")}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("profiles:\n  p:\n    max_token: 5", "3:5: unknown key 'max_token'; did you mean 'max_tokens'?"),
        ("stages:\n  A:\n    - taget: a", "3:7: unknown key 'taget'; did you mean 'target'?"),
        ("breaker: {zzz: 1}", "1:11: unknown key 'zzz'; the keys here are failures, cooldown"),
        ("limits: {waiters: true}", "1:10: limits.waiters: expected a whole number, such as 20_000, not true"),
        ("limits: {waiters: 20.000}", "not 20.000"),
        ("limits: {waiters: 5m}", "expected a whole number"),
        ("limits: {waiters: 0}", "greater than or equal to 1, not 0"),
        ("limits: {retention: .nan}", "expected seconds, or a duration"),
        ("limits: {retention: 5M}", "expected seconds, or a duration"),
        ("limits: {retention: 0s}", "greater than 0"),
        ("prices: {m: {input: .inf, output: 1}}", "expected a number"),
        ("prices: {m: {input: 1}}", "prices.m needs the key 'output'"),
        ("profiles: {p: {max_tokens: }}", "it has no value"),
        ("mode: strict", "expected 'enforce' or 'shadow', not the text 'strict'"),
        ("agents: a, b", "write several names in brackets, as in [a, b]"),
        ("- a", "1:1: the top level: expected `key: value` entries, not a list"),
        ("stages:\n  A:\n    target: a", "2:3: stages.A: expected a list"),
        ("stages: {}", "at least one stage"),
        ("stages: {A: [{escalate: yes}]}", "expected true or false"),
        (STAGES + "workflows: {default: {stages: {}}}", "1:1: top-level stages are the workflow 'default'"),
        ("talk: nobody", "expected 'anyone' or 'supervisor_only' or a list"),
        ("talk: [a, b]", "expected a list of 2"),
        ("talk: supervisor_only", "needs the key 'supervisor'"),
        ("agents: [coder]\ntalk: [[coder, codr]]", "2:1: 'codr' is not listed in agents; did you mean 'coder'?"),
        ("agents: [a]\nsupervisor: boss", "2:1: 'boss' is not listed"),
        ("agents: [a]\ngroups: {g: [a, z]}", "2:17: 'z' is not listed"),
        ("agents: [a]\n" + STAGES, "4:7: 'reader' is not listed"),
        ("limits: {name_bytes: 5}\n" + STAGES, "has 6 bytes, and limits.name_bytes is 5"),
        ("workflows: {w: {profile: big, stages: {A: [{goto: DONE}]}}}", "1:17: undefined profile 'big'"),
        ("workflows: {w: {start: B, stages: {A: [{goto: DONE}]}}}", "1:17: undefined stage 'B'"),
        ("escalation: {chain: [{arbiter: a, webhook: 'http://localhost'}]}", "not both"),
        ("escalation: {chain: [{webhook: 'ftp://localhost'}]}", "must be an http:// or https:// address"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_cause(refusal, content, expected):
    assert expected in refusal(content)


def test_mistakes_are_reported_together_in_file_order(refusal):
    assert [line[:4] for line in refusal("limits: 1\nmode: 2\nagent: 3").splitlines()] == ["1:1:", "2:1:", "3:1:"]


def test_a_webhook_may_come_from_the_environment(write, monkeypatch):
    monkeypatch.setenv("OUTRIDER_TEST_HOOK", "https://localhost/secret")
    assert load(write(HOOK)).escalation.chain[0].webhook == "https://localhost/secret"


def test_a_bad_webhook_is_refused_without_showing_it(refusal, monkeypatch):
    monkeypatch.setenv("OUTRIDER_TEST_HOOK", "localhost/secret")
    assert refusal(HOOK) == "1:23: the webhook in OUTRIDER_TEST_HOOK must be an http:// or https:// address"


def test_an_unset_variable_stops_a_load_but_only_warns_a_review(write, refusal):
    assert "OUTRIDER_TEST_HOOK is not set" in refusal(HOOK)
    assert "OUTRIDER_TEST_HOOK is not set" in review(write(HOOK)).warnings[0].cause


def test_settings_and_errors_can_cross_between_processes(write, tmp_path):
    settings = load(write(STAGES + "      condition: ctx.payload"))
    assert pickle.loads(pickle.dumps(settings)) == settings
    with pytest.raises(ConfigError, match=r"missing\.yaml:1:1: cannot read the file") as refused:
        load(tmp_path / "missing.yaml")
    assert pickle.loads(pickle.dumps(refused.value)).problems == refused.value.problems


def test_the_json_schema_describes_the_file():
    schema = json.loads(json.dumps(json_schema()))
    assert {"stages", "workflows", "profiles"} <= schema["properties"].keys()
    assert schema["additionalProperties"] is False
    assert schema["$defs"]["Workflow"]["required"] == ["stages"]
