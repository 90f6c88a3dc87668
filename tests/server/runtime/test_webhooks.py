import json
import queue
import signal
import time
from pathlib import Path

import pytest

from outrider import Client
from tests.hooks import PATH, SECRET
from tests.support import eventually

MANUAL = Path(__file__).parents[3] / "docs/loops.md"
CONFIG = """
escalation:
  chain:
    - {webhook: "${HOOK_ADDRESS}", secret_env: HOOK_SECRET}
    - {webhook: "${HOOK_ADDRESS}"}
"""


@pytest.fixture
def log(tmp_path):
    with (tmp_path / "log").open("ab") as file:
        yield file


def suspend(sidecar, name):
    sidecar.open_task(name, max_turns=0).agent("coder").send("qa", "Please review.")


def is_signed(post, secret=SECRET):
    """By the manual's own code."""
    names = {}
    exec(MANUAL.read_text().rpartition("```python")[2].partition("```")[0], names)
    return names["is_from_outrider"](secret.encode(), post.headers, post.body)


def test_each_link_is_told_once_in_a_body_that_a_chat_hook_can_show(hook, serve):
    name = "<!channel> @all [pay](x) <x|click> \x1b[2J\n&"
    with Client(serve(CONFIG).address, "đội-1") as sidecar:
        suspend(sidecar, name)
        signed = hook.posts.get(timeout=20)
        sidecar.escalations()[0].pass_on()
        unsigned = hook.posts.get(timeout=20)
        time.sleep(0.3)

    body = json.loads(signed.body)
    assert is_signed(signed)
    assert not is_signed(signed, "another secret")
    assert not is_signed(signed._replace(body=signed.body + b" "))
    assert "Outrider-Signature" not in unsigned.headers
    assert body["delivery"] == signed.headers["Outrider-Delivery"] != unsigned.headers["Outrider-Delivery"]
    assert (signed.path, signed.headers["Content-Type"]) == (PATH, "application/json")
    assert (body["space"], body["task"], body["reason"], body["mrkdwn"]) == ("đội-1", name, "turn_limit", False)
    assert body["escalation"]["cause"]["evidence"]["excerpts"][0]["text"] == "Please review."
    assert body["text"].startswith("Outrider suspended task &lt;!channel&gt;")
    assert [markup for markup in ("<", ">", "@all", "](", "\x1b", "\n") if markup in body["text"]] == []
    assert hook.posts.empty()


def test_a_post_links_to_its_escalation_in_the_console(hook, serve):
    flags = ["--console", "127.0.0.1:0", "--console-url", "https://ops.example/outrider/"]
    with Client(serve(CONFIG, flags=flags).address, "đội 1") as sidecar:
        suspend(sidecar, "<a|b> @all")
        body = json.loads(hook.posts.get(timeout=20).body)

    place = f"%C4%91%E1%BB%99i%201/escalations/%3Ca%7Cb%3E%20%40all/{body['escalation']['id']}"
    assert body["url"] == f"https://ops.example/outrider/#/{place}"
    assert body["text"].endswith(f" See: {body['url']}")


def test_failures_are_retried_ever_more_slowly_with_no_redirect_followed_and_no_address_logged(
    hook, connect, log, tmp_path
):
    hook.statuses = [307, None]
    suspend(connect(CONFIG, log=log), "job")

    posts = [hook.posts.get(timeout=20) for _ in range(3)]

    logged = (tmp_path / "log").read_text()
    assert {(post.path, post.headers["Outrider-Delivery"]) for post in posts} == {
        (PATH, json.loads(posts[0].body)["delivery"])
    }
    assert all(map(is_signed, posts))
    assert posts[1].at - posts[0].at >= 0.5
    assert posts[2].at - posts[1].at >= 1
    assert "failed (HTTP 307); trying again in 0.5 s" in logged
    assert "trying again in 1 s" in logged
    assert [secret for secret in (PATH, f":{hook.server_port}", SECRET) if secret in logged] == []


def test_after_a_crash_only_what_is_still_untold_and_undecided_is_sent_again(hook, connect):
    sidecar = connect(CONFIG)
    suspend(sidecar, "told")
    hook.posts.get(timeout=20)
    hook.status = 500
    suspend(sidecar, "untold")
    first, _ = hook.posts.get(timeout=20), hook.posts.get(timeout=20)
    suspend(sidecar, "decided")
    sidecar.task("decided").cancel()
    sidecar.process.stop(signal.SIGKILL)

    hook.status, hook.posts = 200, queue.Queue()
    sidecar.process.start()

    again = hook.posts.get(timeout=20)
    time.sleep(0.3)
    assert json.loads(again.body)["task"] == "untold"
    assert again.headers["Outrider-Delivery"] == first.headers["Outrider-Delivery"]
    assert hook.posts.empty()


def test_a_client_that_cannot_even_be_made_does_not_end_the_sidecar(hook, connect, log, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    sidecar = connect(CONFIG, log=log)
    suspend(sidecar, "job")

    eventually(lambda: "the webhook for task 'job' failed" in (tmp_path / "log").read_text())

    assert len(sidecar.escalations()) == 1
