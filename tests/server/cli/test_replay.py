import json

import pytest
from typer.testing import CliRunner

from outrider_server.cli import build_app

ASK = {"sender": "ann", "receiver": "bob", "text": "Where is the [bold]report\x1b?"}
STUCK = json.dumps({"id": "stuck", "messages": [ASK] * 6})
FINE = json.dumps({"id": "fine", "messages": [ASK]})


@pytest.fixture
def replay(tmp_path):
    def run(lines, *flags, env=None):
        file = tmp_path / "runs.jsonl"
        file.write_text("\n".join(lines), encoding="utf-8")
        return CliRunner().invoke(build_app("replay"), ["replay", str(file), *flags], env=env)

    return run


@pytest.fixture
def config(tmp_path):
    file = tmp_path / "outrider.yaml"
    file.write_text("profiles:\n  default: {loops: {repeats: 4}}\n  patient: {loops: {repeats: 6}}\n")
    return str(file)


def test_json_gives_one_line_for_each_conversation(replay):
    ran = replay([STUCK, FINE], "--json")
    assert (ran.exit_code, ran.stderr) == (0, "")
    assert [json.loads(line) for line in ran.stdout.splitlines()] == [
        {"id": "stuck", "stopped_at": 2, "reason": "repeat"},
        {"id": "fine", "stopped_at": None, "reason": None},
    ]


def test_the_table_shows_evidence_as_plain_text_and_what_was_saved(replay):
    ran = replay([STUCK, FINE])
    assert (ran.exit_code, ran.stderr) == (0, "")
    assert "1 ann > bob: Where is the [bold]report\\x1b?" in ran.stdout
    assert "Stopped 1 of 2 conversations." in ran.stdout
    assert f"saved {4 * len(ASK['text'])} of {7 * len(ASK['text'])} characters" in ran.stdout


def test_a_bad_line_fails_the_run_but_not_the_others(replay):
    ran = replay([FINE, "oops", STUCK], "--json")
    assert (ran.exit_code, len(ran.stdout.splitlines())) == (1, 2)
    assert "runs.jsonl:2: not JSON" in ran.stderr


def test_an_openai_stop_is_counted_in_messages(replay):
    call = {"role": "assistant", "content": "Again.", "tool_calls": [{"id": "c", "function": {"name": "ls"}}]}
    messages = [{"role": "system", "content": ""}, *[call, {"role": "tool", "tool_call_id": "c", "content": "a"}] * 5]
    assert json.loads(replay([json.dumps({"messages": messages})], "--json").stdout) == {
        "id": "line-1",
        "stopped_at": 5,
        "reason": "repeat",
    }


def test_settings_come_from_a_profile_by_flag_or_variable(replay, config):
    assert json.loads(replay([STUCK], "--json", "--config", config).stdout)["stopped_at"] == 3
    env = {"OUTRIDER_JSON": "1", "OUTRIDER_CONFIG": config, "OUTRIDER_PROFILE": "patient"}
    assert json.loads(replay([STUCK], env=env).stdout)["stopped_at"] == 5


def test_an_unknown_profile_is_refused_with_the_known_ones(replay, config):
    ran = replay([STUCK], "--config", config, "--profile", "hasty")
    assert ran.exit_code == 1
    assert "default, patient" in ran.stderr


def test_a_bad_config_is_refused_with_its_cause(replay, tmp_path):
    (tmp_path / "bad.yaml").write_text("profiles: {default: {loops: {repeats: 1}}}")
    ran = replay([STUCK], "--config", str(tmp_path / "bad.yaml"))
    assert (ran.exit_code, ran.stdout) == (1, "")
    assert "repeats" in ran.stderr


def test_a_missing_file_is_named(tmp_path):
    ran = CliRunner().invoke(build_app("replay"), ["replay", str(tmp_path / "none.jsonl")])
    assert ran.exit_code == 1
    assert "none.jsonl: No such file" in ran.stderr
