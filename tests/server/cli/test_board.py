"""board and locks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from outrider_server.cli import build_app
from tests.support import eventually

HOSTILE = "[bold]x\x1b[2J\x9b\nforged"


@pytest.fixture
def run(shared_sidecar, space):
    def invoke(*arguments, status=0, input=None):
        where = ["--address", shared_sidecar.address, "--space", space]
        result = CliRunner().invoke(build_app(arguments[0]), [*arguments, *where], input=input)
        assert (result.exit_code, isinstance(result.exception, Exception)) == (status, False), result.output
        return result.output if status else result.stdout

    return invoke


def test_put_only_creates_unless_told_otherwise(run):
    version = json.loads(run("board", "put", "k", '{"n": 1}', "--json"))["version"]
    assert f"--if-version {version} or --overwrite" in run("board", "put", "k", "2", status=1)
    run("board", "put", "k", "2", "--if-version", str(version))
    run("board", "put", "k", "три", "--text", "--overwrite")
    assert run("board", "get", "k") == '"три"\n'
    assert [entry["value"] for entry in json.loads(run("board", "history", "k", "--json"))] == ["три", 2, {"n": 1}]


def test_bytes_come_from_standard_input_and_go_out_as_base64(run):
    run("board", "put", "k", "-", "--bytes", input=b"\xff\x00")
    assert json.loads(run("board", "get", "k", "--json"))["base64"] == "/wA="


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("board", "put", "k", "hello"), "pass --text"),
        (("board", "put", "k", "NaN"), "JSON"),
        (("board", "get", "k"), "no key 'k'"),
        (("board", "list", "--task", "nobody"), "no task 'nobody'"),
        (("locks", "--break", "k"), "'k' is not locked"),
    ],
)
def test_a_mistake_is_named(run, arguments, cause):
    assert cause in run(*arguments, status=1)


def test_list_and_watch_keep_to_their_board_and_prefix(run, sidecar):
    board = sidecar.open_task("t").board
    for key in ("a/1", "a/2", "b"):
        board.put(key, 1)
    board.delete("a/1", overwrite=True)
    assert run("board", "list") == "The board is empty.\n"
    assert [entry["key"] for entry in json.loads(run("board", "list", "a/", "--task", "t", "--json"))] == ["a/2"]
    lines = run("board", "watch", "a/", "--task", "t", "--after-revision", "0", "--wait", "0", "--json").splitlines()
    changes = [(change["key"], change["deleted"]) for change in map(json.loads, lines)]
    assert changes == [("a/1", False), ("a/2", False), ("a/1", True)]


def test_users_text_is_never_a_control_code(run, sidecar):
    agent = sidecar.open_task("t").agent(HOSTILE)
    agent.board.put(HOSTILE, HOSTILE)
    reads = [("get", HOSTILE), ("history", HOSTILE), ("list",), ("watch", "--after-revision", "0", "--wait", "0")]
    with agent.lock(HOSTILE):
        outputs = [run("locks", "--task", "t"), *(run("board", *read, "--task", "t") for read in reads)]
    for output in outputs:
        assert "[bold]x" in output
        assert not any(code in output for code in ("\x1b", "\x9b", "\nforged"))


def test_locks_shows_the_queue_and_breaking_one_serves_it(run, sidecar):
    task = sidecar.open_task("t")

    def queue_up():
        with task.agent("qa").lock("draft", wait=20):
            return "served"

    with ThreadPoolExecutor() as pool, task.agent("coder").lock("draft"):
        waiting = pool.submit(queue_up)
        eventually(lambda: task.board.locks()[0].waiters)
        (lock,) = json.loads(run("locks", "--task", "t", "--json"))
        assert (lock["key"], lock["holder"], lock["waiters"]) == ("draft", "coder", ["qa"])
        assert run("locks", "--task", "t", "--break", "draft") == "Broke the lock on draft, held by coder.\n"
        assert waiting.result() == "served"
