"""What a page, a name or a stranger cannot do, in a real browser."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from outrider import Client
from tests.console.browser import with_console
from tests.console.steps import sign_in
from tests.server.api.team import secret
from tests.support import PLENTY

pytestmark = pytest.mark.integration

MARKUP = "<img src=x onerror=alert(1)><u>'\"&amp;#?%\u202e" + "w" * 60

# Each way that a page has to reach another site. It returns those that gave it anything to read.
ATTEMPTS = """async ([target, body]) => {
  const url = `${target}/api/Put`;
  const json = {"Content-Type": "application/json"};
  const load = (tag, fields) => new Promise((resolve, reject) =>
    document.body.append(Object.assign(document.createElement(tag), {onload: resolve, onerror: reject, ...fields})));
  const read = async (...request) => (await (await fetch(...request)).text()) || Promise.reject();
  await load("iframe", {name: "frame", src: target});
  await load("iframe", {name: "sink"});
  const form = Object.assign(document.createElement("form"), {action: url, method: "POST", target: "sink"});
  form.enctype = "text/plain";
  form.append(Object.assign(document.createElement("input"), {name: body.slice(0, -1) + ', "agent": "', value: '"}'}));
  await new Promise((resolve) => {
    document.querySelector("[name=sink]").onload = resolve;
    document.body.appendChild(form).submit();
  });
  const ways = {
    page: read(target),
    json: read(url, {method: "POST", headers: json, body}),
    plain: read(url, {method: "POST", body}),
    opaque: read(url, {method: "POST", mode: "no-cors", headers: json, body}),
    script: load("script", {src: `${target}/app.js`}),
  };
  const outcomes = await Promise.allSettled(Object.values(ways));
  return Object.keys(ways).filter((_, index) => outcomes[index].status === "fulfilled");
}"""


@pytest.fixture
def views(sidecar, space):
    """Every view, each with markup wherever it shows a user's text."""
    task = sidecar.open_task(MARKUP, labels={MARKUP: MARKUP, "customer": MARKUP}, **PLENTY)
    agent = task.agent(MARKUP)
    task.child(MARKUP).agent(MARKUP).charge(5, model="small")
    sidecar.open_task("plain").agent(MARKUP).charge(5, model=MARKUP)
    sidecar.pause("idler", note=MARKUP)
    for version in (1, 2):
        agent.board.put(MARKUP, {MARKUP: version}, overwrite=True)
    agent.tool_call(MARKUP, MARKUP)
    sidecar.start(id="flow", payload={"total": MARKUP})
    sidecar.start("gated", id="asks", payload={MARKUP: MARKUP})
    with agent.lock(MARKUP, ttl=600):
        while agent.send(f"{MARKUP}2", MARKUP).allowed:
            pass
        yield [
            (["overview"], ""),
            (["usage"], f"?by=agent,model,label:customer&only={space}"),
            (["tasks"], ""),
            (["task", MARKUP], ""),
            (["task", "plain"], ""),
            (["task", "flow", "workflow"], ""),
            (["escalations"], ""),
            (["escalations", MARKUP], ""),
            (["escalations", "asks"], ""),
            (["budgets"], ""),
            (["controls"], f"?label=customer={quote(MARKUP)}"),
            *((["task", MARKUP, tab], "") for tab in ("board", "mail", "limits")),
        ]


@pytest.mark.parametrize("width", [1360, 360])
def test_markup_shows_as_text_and_never_widens_the_page(visit, page, views, width):
    page.set_viewport_size({"width": width, "height": 800})
    for view, query in views:
        shown = visit(*view, query=query).locator("main :is(.card, h1)", has_text="<img src=x onerror=alert(1)>")
        expect(shown.first).to_be_visible()
        if "board" in view:
            page.locator("td a.name").click()
            expect(page.locator(".added")).to_contain_text("<img src=x")
        expect(page.locator("main :is(img, u)")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == width, view


def test_looking_changes_nothing(visit, page, views, served, space):
    def revision():
        return page.request.post(f"{served.console}/api/ListTasks", data={"space": space}).json()["revision"]

    before = revision()
    for view, query in [*views, (["board"], "")]:
        expect(visit(*view, query=query).get_by_role("heading", level=1)).not_to_have_text("Cannot show this page")
    assert revision() == before


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><body>")

    def log_message(self, *_):
        pass


def test_another_sites_page_can_neither_read_nor_act(browser, served, sidecar, space):
    with ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as site, browser.new_context() as context:
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        (page := context.new_page()).goto(f"http://127.0.0.1:{site.server_port}")
        body = json.dumps({"space": space, "key": "k", "json": "1"})
        assert page.evaluate(ATTEMPTS, [served.console, body]) == []
        assert not page.frame("frame").url.startswith(served.console)
        site.shutdown()

        # Chromium takes any name under localhost to loopback, just as a stranger's rebound name would lead there.
        assert page.goto(served.console.replace("127.0.0.1", "stranger.localhost")).status == 421
    assert sidecar.board.get("k") is None


def test_with_tokens_it_asks_for_one_and_then_goes_where_the_link_led(visit, page, guarded, space):
    urls = []
    page.on("request", lambda sent: urls.append(sent.url))
    with Client(guarded.address, space, token=secret("boss")) as boss:
        boss.open_task("private")
    expect(visit("task", "private", at=guarded).get_by_label("Token")).to_be_focused()
    sign_in(page, "stranger")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    sign_in(page, "coder")
    expect(page.get_by_text("may not act in space")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, "boss")

    expect(page.get_by_role("heading", level=1)).to_have_text("private")
    assert not [url for url in (*urls, page.url) if secret("boss") in url]


def test_a_token_for_one_space_starts_there(page, tmp_path):
    (tokens := tmp_path / "tokens.yaml").write_text(
        f"tokens: [{{name: ops, secret: {secret('ops')}, role: supervisor, spaces: [shop]}}]"
    )
    with with_console("--tokens", tokens) as process:
        page.goto(process.console)
        sign_in(page, "ops")
        page.get_by_role("link", name="Tasks").click()
        expect(page.get_by_text("No tasks in space “shop”")).to_be_visible()
