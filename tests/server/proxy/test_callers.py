import pytest

from tests.adapters.contract import looping
from tests.adapters.provider import Bill
from tests.server.proxy.callers import KEY, Caller
from tests.support import eventually

CODEX, CLAUDE = {"originator": "codex_exec", "session-id": "main"}, {"x-claude-code-session-id": "main"}
# The main conversation, a sub-agent, and that one's own sub-agent.
FAMILIES = {
    "codex": [
        {**CODEX, "thread-id": "main"},
        {**CODEX, "thread-id": "one", "x-codex-parent-thread-id": "main"},
        {**CODEX, "thread-id": "two", "x-codex-parent-thread-id": "one"},
    ],
    "opencode": [
        {"x-opencode-session-id": "main"},
        {"x-opencode-session-id": "one", "x-opencode-parent-session-id": "main"},
        {"x-opencode-session-id": "two", "x-opencode-parent-session-id": "one"},
    ],
    "claude-code": [
        CLAUDE,
        {**CLAUDE, "x-claude-code-agent-id": "one"},
        {**CLAUDE, "x-claude-code-agent-id": "two", "x-claude-code-parent-agent-id": "one"},
    ],
}


@pytest.mark.parametrize("named", [None, "job"])
@pytest.mark.parametrize("program", FAMILIES)
def test_sub_agents_are_child_tasks(caller, sidecar, provider, program, named):
    for headers in FAMILIES[program] * 2:
        assert caller(named, headers=headers).post().is_success
    root = sidecar.task(named or "main")
    assert [(line.task, line.agent) for line in root.cost()] == [
        (f"{root}{it}", program) for it in ("", "/one", "/one/two")
    ]
    assert (root.status().tokens_spent, root.status().profile) == (provider.billed, "proxy")


def test_the_address_comes_before_the_headers_and_those_before_the_conversation(caller, sidecar):
    own = {"Outrider-Task": "header", "Outrider-Agent": "coder", "Outrider-Labels": "team=web, tier=a=b", **CLAUDE}
    assert caller("caf%C3%A9", headers=own).post().headers["Outrider-Task"] == "caf%C3%A9"
    caller(None, headers=own).post()
    labels = {"team": "web", "tier": "a=b"}
    assert {it.id: it.labels for it in sidecar.tasks()} == {"café": labels, "header": labels}
    assert [line.agent for line in sidecar.task("header").cost()] == ["coder"]


def test_calls_that_name_no_task_are_grouped_by_key_and_first_message(caller, provider):
    provider.script, program = looping, caller(None)
    first, second = (program.step()[0].headers["Outrider-Task"] for _ in range(2))
    others = [caller(None, prompt="Hello"), caller(None, headers={"Authorization": f"Bearer {KEY}2"})]
    assert len({first, second, *(it.post().headers["Outrider-Task"] for it in others)}) == 3


def test_a_stored_response_is_continued_in_its_task(caller):
    first = caller(None, "responses").post()
    second = caller(None, "responses", prompt="And B12?", fields={"previous_response_id": first.json()["id"]}).post()
    assert first.headers["Outrider-Task"] == second.headers["Outrider-Task"]


def test_a_configured_proxy_profile_has_only_the_limits_that_it_gives(own):
    sidecar = own('profiles: {proxy: {max_cost_micros: 5_000_000}}\nprices: {"*": {input: 1, output: 1}}')
    Caller(f"{sidecar.url}/t/a").post()
    limits = sidecar.task("a").status().limits
    assert (limits.cost_micros, limits.tokens, limits.turns) == (5_000_000, None, None)


def test_a_conversation_that_comes_back_after_its_expiry_keeps_its_spending(own, provider):
    sidecar = own("limits: {idle_task: 0.3}")
    main, helper = (Caller(sidecar.url, headers=headers) for headers in FAMILIES["codex"][:2])
    assert (main.post().status_code, helper.post().status_code) == (200, 200)
    eventually(lambda: sidecar.task("main").status().state == "cancelled")
    assert (helper.post().status_code, main.post().status_code) == (200, 200)
    assert sidecar.task("main").status().tokens_spent == provider.billed


def test_expiry_undoes_no_stop_and_a_cancelled_task_stays_cancelled(own, provider):
    sidecar, provider.script = own("limits: {idle_task: 1.5}"), looping
    looper, other = Caller(f"{sidecar.url}/t/a"), Caller(f"{sidecar.url}/t/b")
    looper.run(), other.post(), sidecar.task("b").cancel("enough")
    eventually(lambda: sidecar.task("a").status().state == "cancelled")
    assert [it.post().json()["error"]["code"] for it in (looper, other)] == ["task_ended"] * 2


@pytest.mark.parametrize(
    ("api", "headers", "status", "kind"),
    [
        ("responses", CODEX, 400, "invalid_request_error"),
        ("messages", CLAUDE, 429, "billing_error"),
        ("messages", {}, 403, "permission_error"),
        ("chat", {"Outrider-Agent": "aider"}, 400, "invalid_request_error"),
    ],
)
def test_a_stop_has_the_status_that_its_caller_does_not_retry(caller, sidecar, api, headers, status, kind):
    refused = caller(sidecar.open_task(max_tokens=1), api, headers).post()
    error = refused.json()["error"]
    assert (refused.status_code, error["type"], refused.headers["x-should-retry"]) == (status, kind, "false")
    assert error["message"].startswith("Stopped by Outrider (token_limit): ")
    assert "Retry-After" not in refused.headers


def test_a_token_fixes_its_callers_labels_so_that_their_budget_binds_every_new_task(own, tmp_path, provider):
    (tokens := tmp_path / "tokens.yaml").write_text(f"""
    tokens:
      - {{name: acme, secret: {KEY}-of-acme, role: agent, spaces: ["*"], agents: ["*"], opens_tasks: true,
         labels: {{customer: acme}}}}
    """)
    provider.bill = Bill(6_000, 100)
    url = own("label_budgets: {customer: {acme: {per: month, max_tokens: 5000}}}", "--tokens", tokens).url
    headers = {"Outrider-Token": f"{KEY}-of-acme", "Outrider-Labels": "customer=somebody else"}
    first, second = (Caller(f"{url}/t/{task}", "chat", headers=headers).post() for task in "ab")
    assert (first.status_code, second.json()["error"]["code"]) == (200, "label_budget")
    assert "customer=acme" in second.json()["error"]["message"]
