import json
import signal
import time
import tomllib

import pytest

from tests.coding_agents.programs import PROGRAMS
from tests.support import eventually, free_port, run_cli

each_program = pytest.mark.parametrize("program", PROGRAMS)


@each_program
def test_an_edit_is_denied_while_another_holds_the_file_and_once_more_if_that_one_changed_it(session, file, program):
    first, second = session("claude", "one"), session(program, "two")
    second.read(file)
    assert first.edit(file, "second") is None
    assert all(words in second.edit(file, "lost") for words in ("session-one", str(file), "try again later"))
    first.end_turn()
    assert "'session-one' has changed" in second.edit(file, "lost")
    second.run(f"cat {file}", "second")
    assert (second.edit(file, "third"), file.read_text()) == (None, "third")
    assert first.replies == [{}] * 3


def test_reading_again_a_new_session_a_formatter_and_a_failed_edit_all_spare_that_denial(session, file):
    first, reader, idle = session("codex", "one"), session("claude", "two"), session("gemini", "three")
    reader.read(file)
    first.edit(file, "second")
    file.write_text("second, formatted")
    assert first.edit(file, "third") is None
    first.end_turn()
    reader.read(file)
    first.use(*first.editing(file, "never"), lambda: "error: the patch does not apply")
    first.end_turn()
    assert reader.edit(file, "fourth") is None
    reader.end_turn()
    assert idle.edit(file, "fifth") is None


def test_a_read_that_fails_shows_nothing(session, file):
    first, second = session("claude", "one"), session("claude", "two")
    second.read(file)
    first.edit(file, "second")
    first.end_turn()
    second.use("Read", {"file_path": str(file)}, lambda: "error: the file is too large")
    assert "has changed" in second.edit(file, "lost")


def test_an_edit_that_outlasts_its_lease_is_told_what_it_may_have_undone(session, sidecar, file):
    slow, other = session("claude", "one"), session("claude", "two")

    def wait_for_permission():
        sidecar.board.break_lock(str(file))
        other.edit(file, "second")
        return f"wrote {file.write_text('third')}"

    slow.use(*slow.editing(file, "third"), wait_for_permission)
    assert f"'session-two' changed {file}" in slow.advice()


def test_two_sessions_that_are_given_one_name_still_keep_each_other_out(session, sidecar, file):
    first, second = (session("claude", id, OUTRIDER_AGENT="coder") for id in ("one", "two"))
    first.edit(file, "second")
    second.end_turn()
    assert "is locked by 'coder'" in second.edit(file, "lost")


def test_a_file_in_a_folder_whose_name_is_no_text_is_watched_too(session, tmp_path):
    (folder := tmp_path / "caf\udce9").mkdir()
    (tmp_path / "link").symlink_to(folder)
    first, second = session("claude", "one"), session("claude", "two")
    second.run("ls", "link")
    first.edit("link/a", "first")
    first.end_turn()
    assert "has changed" in second.edit("link/a", "lost")


def test_a_patch_with_very_many_blank_lines_is_read_at_once(session, sidecar):
    patch = "*** Begin Patch\r\n  *** Update File: a b.py \r\n+x\n" + " \n" * 200_000 + "+x\n*** End Patch"
    began = time.monotonic()
    session("codex", "one").use("apply_patch", {"command": patch}, str)
    assert (time.monotonic() - began < 10, sidecar.board.locks()[0].key.endswith("/a b.py")) == (True, True)


def test_two_spellings_are_one_file_and_another_worktree_is_not(session, file, tmp_path):
    (tmp_path / "link").symlink_to(file.parent)
    (other := tmp_path / "worktree/src/login.py").parent.mkdir(parents=True)
    session("claude", "one").edit(file, "second")
    second = session("codex", "two")
    assert all(second.edit(path, "lost") for path in ("src/login.py", "src/../link/./login.py"))
    assert second.edit(other, "its own") is None


def test_a_patch_takes_all_its_files_or_none(session, sidecar, file):
    session("claude", "one").edit(file, "second")
    patch = (
        "*** Begin Patch\n*** Add File: new.py\n+x\n*** Update File: old.py\n*** Move to: src/login.py\n*** End Patch"
    )
    assert "session-one" in session("codex", "two").use("apply_patch", {"command": patch}, str)
    assert [lease.key for lease in sidecar.board.locks()] == [str(file)]


def test_any_event_renews_a_lease_and_it_lapses_if_its_agent_dies(session, sidecar, file):
    (first := session("claude", "one", OUTRIDER_LEASE="3")).edit(file, "second")
    eventually(lambda: sidecar.board.locks()[0].expires_in < 2)
    before = sidecar.board.locks()[0].expires_in
    first.send("Notification", message="Waiting")
    assert sidecar.board.locks()[0].expires_in > before
    eventually(lambda: not sidecar.board.locks())


def test_a_sub_agent_takes_over_its_parents_file_and_keeps_it_from_its_siblings(session, sidecar, file):
    (parent := session("claude", "one")).edit(file, "second")
    assert session("claude", "one", helper="a").edit(file, "third") is None
    assert "session-one+a" in session("claude", "one", helper="b").edit(file, "lost")
    parent.send("SessionEnd", reason="other")
    assert sidecar.board.locks() == []


@each_program
def test_a_loop_gets_advice_and_then_a_stop_until_a_person_resumes_it(session, sidecar, program):
    agent = session(program, "one")
    denials = [agent.run("cat missing.txt", "error: no such file") for _ in range(4)]
    assert (denials[:2], "Stopped by Outrider (repeat)" in denials[2]) == ([None, None], True)
    assert "task_suspended" in denials[3]
    assert "[Outrider] You have done exactly this" in agent.advice()
    assert agent.replies[-1].get("continue") is (None if program == "codex" else False)
    sidecar.escalations()[0].resume("Look in docs/ instead.")
    assert agent.run("ls docs", "notes.txt") is None
    assert "Look in docs/ instead." in agent.advice()


def test_a_new_prompt_lets_the_same_call_be_made_again(session):
    agent = session("claude", "one")
    for request in ("Run the tests.", "I have fixed the import; run them again.", "And once more on the new branch."):
        agent.send(agent.prompting, prompt=request)
        assert agent.run("make test", "error: 1 failed") is None


@each_program
def test_waiting_mail_is_passed_on_once(session, sidecar, program):
    sidecar.open_task("team").agent("lead").send("session-one", "Leave the tests to me.")
    for command in ("ls", "pwd"):
        (agent := session(program, "one")).run(command, command)
        assert agent.advice().count("Mail from 'lead': Leave the tests to me.") == (command == "ls")


def test_under_outrider_run_it_joins_that_task_and_reports_nothing(session, sidecar, file):
    task = sidecar.open_task("job")
    (agent := session("codex", "one", OUTRIDER_RUN="job")).edit(file, "second")
    assert ([it.id for it in sidecar.tasks()], task.status().spent.tool_calls) == (["job"], 0)
    assert sidecar.board.locks()[0].holder_task == "job"
    task.cancel()
    assert "is cancelled" in agent.run("ls", "")


def test_it_works_over_grpc_too_and_a_token_binds_it(session, serve, file, tmp_path):
    (tokens := tmp_path / "tokens.yaml").write_text(
        'tokens: [{name: t, secret: a-secret-of-16-letters, role: agent, spaces: ["*"], agents: ["session-*"]}]'
    )
    address = serve(flags=["--tokens", tokens]).address
    near = {"OUTRIDER_ADDRESS": address, "OUTRIDER_TOKEN": "a-secret-of-16-letters"}
    assert session("claude", "one", **near).edit(file, "second") is None
    assert "session-one" in session("claude", "two", **near | {"OUTRIDER_ADDRESS": f"ipv4:{address}"}).edit(
        file, "lost"
    )
    (stranger := session("claude", "three", OUTRIDER_ADDRESS=address)).edit(file, "unchecked")
    assert "needs a token" in stranger.replies[0]["systemMessage"]


@pytest.mark.parametrize("may_open", [False, True])
def test_a_token_that_may_not_open_the_sessions_task_is_told_what_it_lacks(session, serve, tmp_path, may_open):
    token = {"name": "t", "secret": "a-secret-of-16-letters", "role": "agent", "spaces": ["*"], "agents": ["*"]}
    (tokens := tmp_path / "tokens.yaml").write_text(json.dumps({"tokens": [token | {"opens_tasks": may_open}]}))
    address = serve(flags=["--tokens", tokens]).address
    (agent := session("claude", "one", OUTRIDER_ADDRESS=address, OUTRIDER_TOKEN=token["secret"])).run("ls", "a")
    assert agent.replies == [{}, {}] if may_open else "opens_tasks: true" in agent.replies[0]["systemMessage"]


EDIT = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Edit", "tool_input": {"file_path": "a"}}


@pytest.mark.parametrize(
    "given",
    [
        b"",
        b"\xff{",
        b"[]",
        b"[" * 100_000,
        {**EDIT, "session_id": 7},
        {**EDIT, "tool_input": None},
        {**EDIT, "tool_input": {"file_path": "a\0"}},
    ],
    ids=["nothing", "bytes", "a list", "deep", "no session", "no file", "no path"],
)
def test_input_that_it_does_not_understand_is_let_through_and_it_says_so(run_hook, given):
    reply = run_hook(given)
    assert (list(reply), "let this through unchecked" in reply["systemMessage"]) == (["systemMessage"], True)


def test_so_is_a_call_when_the_command_has_a_flag_since_a_usage_error_would_deny_it():
    done = run_cli("hook", "--space", "ours", input=json.dumps(EDIT))
    assert (done.returncode, "takes no arguments" in done.stdout) == (0, True)


def test_so_is_a_call_when_the_sidecar_is_absent_or_frozen(run_hook, serve):
    assert "there is no sidecar" in run_hook(EDIT, OUTRIDER_ADDRESS=f"127.0.0.1:{free_port()}")["systemMessage"]
    (sidecar := serve()).process.send_signal(signal.SIGSTOP)
    assert "gave no answer" in run_hook(EDIT, OUTRIDER_ADDRESS=sidecar.address)["systemMessage"]


@pytest.mark.parametrize("program", [*PROGRAMS, "opencode"])
def test_setup_prints_settings_that_parse_and_writes_no_file(tmp_path, program):
    files = json.loads(run_cli("setup", program, "--json", cwd=tmp_path, check=True).stdout)
    settings = [(tomllib.loads if path.endswith(".toml") else json.loads)(text) for path, text in files.items()]
    assert ("'mcp']" in str(settings), list(tmp_path.iterdir())) == (True, [])
    if kind := PROGRAMS.get(program):
        assert {kind.before, kind.after, kind.ending, kind.prompting} <= settings[0]["hooks"].keys()


@pytest.mark.parametrize(("program", "event"), [("claude", "StopFailure"), ("codex", "Interrupt")])
def test_a_turn_that_is_cut_short_ends_its_leases(session, sidecar, file, program, event):
    assert f'"{event}"' in run_cli("setup", program).stdout
    (agent := session(program, "one")).edit(file, "second")
    agent.send(event)
    assert sidecar.board.locks() == []


def test_setup_passes_on_the_variables_that_a_program_would_keep_from_the_mcp_server():
    assert '"OUTRIDER_TOKEN": "$OUTRIDER_TOKEN"' in run_cli("setup", "gemini").stdout
    assert '"OUTRIDER_TLS_CA"' in run_cli("setup", "codex").stdout
