from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from outrider import Client
from tests.console.browser import CHROMIUM, FIREFOX, FLAGS, with_console
from tests.console.contract import WATCH_FIELDS
from tests.server.api import team

CONFIG = """
profiles:
  unlimited: {max_tokens: null, max_turns: null}
prices:
  large: {input: 3, output: 15}
  small: {input: 1, output: 2}
  dear: {input: 1000, output: 1000}
space_budgets:
  "capped-*": {per: week, max_cost: 100}
label_budgets:
  customer:
    "*": {per: month, max_cost: 50}
    initech: {per: month, max_cost: 900}
escalation:
  chain: [{timeout: 1h}]
stages:
  NEW:
    - {id: large, condition: "ctx.payload['total'] > 100", escalate: true}
    - {id: rest, target: clerk, next: CHECKED}
  CHECKED:
    - {id: again, condition: "ctx.visits['CHECKED'] < 2", goto: NEW}
    - {id: pay, target: payer, next: DONE}
workflows:
  shaky:
    stages:
      NEW: [{target: first, attempts: 1, fallback: [second], next: DRAFTED}]
      DRAFTED: [{target: editor, attempts: 1, next: EDITED}]
      EDITED: [{target: publisher, next: DONE}]
  gated:
    stages:
      NEW: [{approval: "Ship it?", next: [RESTING, DONE], deadline: 2d, default: DONE}]
      RESTING: [{delay: 1h, goto: DONE}]
  pages:
    stages:
      NEW: [{for_each: "ctx.payload['pages']", target: reader, into: read, attempts: 1, next: DONE}]
"""

# Quicker than loading the console again. The old view is cleared, so that a test cannot take it for the new one.
MOVE_ON = """(url) => new Promise((resolve) => {
  addEventListener("hashchange", () => resolve(document.querySelector("main").replaceChildren()), {once: true});
  location.href = url;
})"""


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "outrider.yaml").write_text(CONFIG)
    with with_console(store=folder / "outrider.db", config=folder / "outrider.yaml") as process:
        yield process


@pytest.fixture
def sidecar(served, space):
    with Client(served.address, space) as client:
        yield client


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "tokens.yaml").write_text(team.TOKENS)
    (folder / "outrider.yaml").write_text(team.CONFIG)
    options = {"config": folder / "outrider.yaml", "env": {"BOSS_TOKEN": team.secret("boss")}}
    with with_console("--tokens", folder / "tokens.yaml", **options) as process:
        yield process


@pytest.fixture(scope="module")
def browser(request):
    """Chromium, unless the test is marked with `steps.IN_BOTH_BROWSERS`."""
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        if getattr(request, "param", None) == "firefox":
            assert FIREFOX, "these tests need firefox on PATH"
            # This channel speaks WebDriver BiDi, so it drives an ordinary Firefox.
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
        else:
            assert CHROMIUM, "these tests need chromium on PATH"
            yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, breaks the content policy, leaves loopback, or names an unknown field."""
    problems = []
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        context.add_init_script(WATCH_FIELDS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
        yield page
    assert not problems, "\n".join(sorted({str(problem) for problem in problems}))


@pytest.fixture
def visit(page, served, space):
    """visit("task", id) opens that view of the test's space."""

    def go(*segments, query="", at=served, space=space):
        url = f"{at.console}/#/{'/'.join(quote(part, safe='') for part in (space, *segments))}{query}"
        if page.url.startswith(f"{at.console}/") and page.url != url:
            page.evaluate(MOVE_ON, url)
        else:
            page.goto(url)
        return page

    return go
