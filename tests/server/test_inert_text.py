"""Users' text stays text in a terminal, a log, a metric and a webhook, whichever name or message carries it."""

import json
import logging
import queue
import re
import signal
import threading
import unicodedata
from contextlib import ExitStack
from http.server import HTTPServer
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from outrider import Client
from outrider_server.cli import build_app
from outrider_server.process import SidecarProcess
from outrider_server.telemetry import logs
from tests.hooks import Receiver
from tests.support import eventually

# Rich's markup, a screen wipe, a window title, a forged line, a reversal, and what ends a label or pings a channel.
ODD = '[blink]\x1b[2J\x1b]0;t\x07\x9b1A\r\nforged\u2028\u202e\x08"}\\ <!here> @all [a](b) %s{0}'
SHOWN = r"[blink]\x1b[2J"
SPACE, CHAT, RUN, OTHER_RUN, ANN, BOB, KEY, STAGE, WORKER = (f"{number}{ODD}" for number in range(9))
RULES = [
    {"id": ODD, "condition": f"ctx.payload[{ODD!r}] == 1", "goto": "DONE"},
    {"target": WORKER, "next": "DONE"},
]
CONFIG = {
    "profiles": {"default": {"max_deliveries": 1, "max_turns": 99}},
    "prices": {ODD: {"input": 1, "output": 1}},
    "escalation": {"chain": [{"webhook": "${HOOK_ADDRESS}"}]},
    "workflows": {ODD: {"start": STAGE, "stages": {STAGE: RULES, ODD: [{"goto": "DONE"}]}}},
}


def assert_inert(output):
    hidden = {c for c in output if unicodedata.category(c) in ("Cc", "Zl", "Zp") or c == "\u202e"} - {"\n"}
    assert not hidden, output
    assert not re.search(r"^\s*forged", output, re.MULTILINE), output


def populate(client, stack):
    chat = client.open_task(CHAT, labels={"team": ODD, ODD: "x"})
    ann, bob = chat.agent(ANN), chat.agent(BOB)
    ann.board.put(KEY, {ODD: ODD})
    ann.board.put(f"{KEY}-bytes", ODD.encode())
    stack.enter_context(ann.space_board.lock(KEY))
    chat.child(ODD).agent(ANN).charge(input_tokens=1, output_tokens=1, model=ODD)
    ann.send(BOB, ODD)
    bob.receive(ack_timeout=0.01)
    eventually(chat.dead_letters)
    ann.tool_call(ODD, ODD)
    ann.tool_result(ODD, ODD)
    eventually(lambda: not ann.send(BOB, ODD).allowed)
    client.start(ODD, id=RUN, payload={ODD: ODD})
    client.start(ODD, id=OTHER_RUN, payload={ODD: ODD}).cancel(ODD)


def start(folder, stack, log_format):
    hook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    hook.posts, hook.statuses, hook.status = queue.Queue(), [500], 200
    threading.Thread(target=hook.serve_forever, args=[0.02], daemon=True).start()
    stack.callback(hook.shutdown)
    config, log = folder / f"{ODD}.yaml", folder / "log"
    config.write_text(json.dumps(CONFIG))
    process = SidecarProcess(
        config=config,
        log=stack.enter_context(log.open("ab")),
        flags=["--metrics", "127.0.0.1:0", "--log-format", log_format],
        env={"HOOK_ADDRESS": f"http://127.0.0.1:{hook.server_port}/", "no_proxy": "127.0.0.1"},
    )
    stack.enter_context(process)
    populate(stack.enter_context(Client(process.address, SPACE)), stack)
    return SimpleNamespace(process=process, config=config, log=log, hook=hook)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        yield start(tmp_path_factory.mktemp("inert"), stack, "text")


def shown_by(*arguments, **env):
    """What a command writes to a colour terminal, less the bold of its own headings."""
    env = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "2000", **env}
    ran = CliRunner().invoke(build_app(arguments[0]), list(map(str, arguments)), env=env, color=True)
    assert isinstance(ran.exception, SystemExit | None), ran.exception
    return re.sub(r"\x1b\[[01]m", "", (ran.stdout_bytes + ran.stderr_bytes).decode())


COMMANDS = {
    "tasks": ["tasks"],
    "trace of a chat": ["trace", CHAT],
    "trace of a run": ["trace", OTHER_RUN],
    "trace refused": ["trace", ODD],
    "cost": ["cost", CHAT],
    "report": ["report"],
    "escalations": ["escalations"],
    "dead-letters": ["dead-letters", CHAT],
    "resolve": ["resolve", CHAT, "--dry-run", "--guidance", ODD],
    "retry": ["retry", RUN, "--dry-run", "--from", f"no {ODD}"],
    "cancel": ["cancel", "--label", f"team={ODD}", "--dry-run"],
    "purge": ["purge", RUN],
    "pause": ["pause", ODD, "--note", ODD],
    "unpause": ["unpause", ODD],
    "locks": ["locks"],
    "board get": ["board", "get", KEY, "--task", CHAT],
    "board put": ["board", "put", KEY, ODD, "--text", "--overwrite", "--task", RUN],
    "board list": ["board", "list", "--task", CHAT],
    "board history": ["board", "history", KEY, "--task", CHAT],
    "board watch": ["board", "watch", "--task", CHAT, "--after-revision", "0", "--wait", "0.01"],
}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["plain", "json"])
def test_a_command_shows_what_the_sidecar_holds_as_text(site, name, flags):
    output = shown_by(*COMMANDS[name], *flags, OUTRIDER_ADDRESS=site.process.address, OUTRIDER_SPACE=SPACE)
    assert_inert(output)
    assert SHOWN in output.replace(r"\u001b", r"\x1b")


def test_a_command_shows_what_a_file_holds_as_text(tmp_path):
    def write(name, content):
        (path := tmp_path / f"{name}{ODD}").write_text(content)
        return path

    config, broken = write("config", json.dumps(CONFIG)), write("broken", json.dumps({ODD: 1}))
    cases = write("cases", json.dumps({"cases": [{"name": ODD, "stage": ODD, "expect": {"target": ODD}}]}))
    said = {"sender": ANN, "receiver": BOB, "text": ODD}
    lines = [{"id": ODD, "messages": [said] * 3}, {"messages": [{"role": ODD}]}]
    for arguments in (
        ["check", config, "--cases", cases],
        ["check", broken],
        ["route", config, "--stage", STAGE, "--payload", json.dumps({ODD: ODD})],
        ["replay", write("runs", "\n".join(map(json.dumps, lines)))],
        ["init", config],
        ["backup", config, "--store", tmp_path / ODD],
        ["restore", config, "--store", tmp_path / ODD],
    ):
        assert_inert(output := shown_by(*arguments))
        assert SHOWN in output
    assert_inert(diagram := shown_by("graph", config))
    assert not re.search(r"<!|\]\(|\[blink", diagram)


def test_a_metric_label_adds_no_series(site):
    url = eventually(lambda: re.search(r"http://\S+/metrics", site.log.read_text()))[0]
    page = httpx.get(url, trust_env=False).content.decode()
    assert_inert(page)
    families = {family.name: family for family in text_string_to_metric_families(page)}
    (queued,) = families["outrider_queued_steps"].samples
    assert {name: value[: len(SHOWN) + 1] for name, value in queued.labels.items()} == {
        "space": SPACE[0] + SHOWN,
        "agent": WORKER[0] + SHOWN,
    }


def test_a_webhook_keeps_the_names_whole_and_its_text_pings_nobody(site):
    post = site.hook.posts.get(timeout=20)
    body = json.loads(post.body)
    assert (body["space"], body["task"]) == (SPACE, CHAT)
    assert_inert("\n".join([post.body.decode(), body["text"], *post.headers.values()]))
    assert not re.search(r"[<>\n]|@all|\]\(", body["text"])


def log_after_a_bad_reload(site):
    site.config.write_text(json.dumps({"limits": {ODD: 1}}))
    site.process.process.send_signal(signal.SIGHUP)
    eventually(lambda: all(words in site.log.read_text() for words in ("not reloaded", "the webhook for task")))
    assert_inert(log := site.log.read_bytes().decode())
    return log.splitlines()


def test_each_line_of_a_text_log_is_the_sidecars_own(site):
    assert all(re.match(r"\d{4}-\d\d-\d\d [\d:,]+ [A-Z]+ ", line) for line in log_after_a_bad_reload(site))


def test_each_line_of_a_json_log_is_one_entry(tmp_path):
    with ExitStack() as stack:
        entries = map(json.loads, log_after_a_bad_reload(start(tmp_path, stack, "json")))
    assert any(ODD in entry["message"] for entry in entries)


@pytest.mark.parametrize("style", logs.LogFormat)
def test_the_message_of_a_logged_exception_is_text_too(style, capsys, monkeypatch):
    root = logging.RootLogger(logging.INFO)
    monkeypatch.setattr(logging, "root", root)
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    logs.configure(style)
    root.error("a call failed", exc_info=ValueError(ODD))
    assert_inert(log := capsys.readouterr().err)
    assert "ValueError" in log
