"""What passes unchanged, what is refused, and who may call."""

import gzip
import http.client
import json
import sys

import pytest

from outrider import Client
from tests.server.proxy.callers import HTTP, KEY, Caller, free_address
from tests.support import run_cli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HELD = "sk-held-by-the-sidecar-9876"
HOLDING = {"OUTRIDER_OPENAI_API_KEY": HELD, "OUTRIDER_ANTHROPIC_API_KEY": HELD}
TOKENS = """
tokens:
  - {name: admin, secret: admin-0123456789abcdef, role: supervisor, spaces: ["*"]}
  - {name: team, secret: team-0123456789abcdef, role: agent, spaces: [web], agents: [coder], opens_tasks: true}
  - {name: guest, secret: guest-0123456789abcdef, role: agent, spaces: [default], agents: ["*"]}
"""
ADMIN, TEAM, GUEST = (f"{name}-0123456789abcdef" for name in ("admin", "team", "guest"))


@pytest.fixture
def with_tokens(own, tmp_path):
    (path := tmp_path / "tokens.yaml").write_text(TOKENS)
    return lambda **options: own("", "--tokens", path, **options)


def raw(url, method, path, headers=None):
    """With the path exactly as it is written."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)
    connection.request(method, path, None if headers else b"{}", headers or {})
    return connection.getresponse().status


def test_unknown_fields_headers_and_errors_pass_unchanged(caller, task, provider):
    def overloaded(handler):
        handler.send_response(529)
        for name, value in (("Request-Id", "r1"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Retry-After", "7")):
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(b"<html>\xff")

    provider.script = lambda request: overloaded
    program = caller(
        task, "messages", {"anthropic-beta": "x,y"}, prompt="half \ud83d", fields={"novel": [1.50, 10**30]}
    )
    program.post()
    answer, request = program.post(params={"beta": "true"}), provider.requests[-1]
    assert (answer.status_code, answer.content, answer.headers["request-id"]) == (529, b"<html>\xff", "r1")
    assert answer.headers.get_list("set-cookie") == ["a=1", "b=2"]
    assert (request.raw, request.path) == (json.dumps(program.body, indent=1).encode(), "/v1/messages?beta=true")
    assert (request.headers["anthropic-beta"], request.headers["authorization"]) == ("x,y", f"Bearer {KEY}")
    assert not [name for name in request.headers if name.startswith("outrider")]
    HTTP.cookies.clear()
    provider.script = lambda request: "Fine."
    program.post()
    assert "cookie" not in provider.requests[-1].headers


@pytest.mark.parametrize("path", ["anthropic/messages", "anthropic/v1/messages/"])
def test_anthropics_path_is_taken_with_or_without_its_version(proxy, space, task, provider, path):
    provider.script = lambda request: 400
    HTTP.post(f"{proxy.url}/t/{task}/{path}", json=Caller("", "messages").body, headers={"Outrider-Space": space})
    assert provider.requests[0].path.rstrip("/") == "/v1/messages"


def test_free_calls_pass_and_unknown_ones_are_refused_by_name_only_under_a_limit(proxy, space, sidecar, task, provider):
    provider.script, headers = lambda request: 418, {"Outrider-Space": space}
    limited, watched = sidecar.open_task(max_tokens=1), sidecar.open_task(max_tokens=1, shadow=True)
    base = f"{proxy.url}/t/{limited}"
    assert HTTP.get(f"{base}/openai/v1/models", headers=headers).json()["object"] == "list"
    assert HTTP.post(f"{base}/anthropic/v1/messages/count_tokens", json={}, headers=headers).is_success
    refused, *passed = (
        HTTP.post(f"{proxy.url}/t/{it}/openai/v1/images/generations", json={}, headers=headers)
        for it in (limited, task, watched)
    )
    assert (refused.status_code, [it.status_code for it in passed]) == (403, [418, 418])
    assert "POST /images/generations" in refused.json()["error"]["message"]
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"model": ', "not valid JSON"),
        (b"", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"model": 5}', "`model` must be text"),
        (b'{"messages": "hi"}', "`messages` must be a list"),
        (b'{"stream": true, "stream_options": true}', "`stream_options` must be an object"),
        (b'{"messages": [5]}', "wrong type"),
        (b'{"max_tokens": "many"}', "wrong type"),
        (b'{"max_tokens": Infinity}', "wrong type"),
        (b'{"max_tokens": 1e30}', "cannot be"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_malformed_body_is_refused_with_its_cause(caller, task, provider, body, cause):
    refused = caller(task).post(content=body)
    assert (refused.status_code, provider.requests) == (400, [])
    assert cause in refused.json()["error"]["message"]


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_compressed_body_is_read_up_to_the_limit(caller, task, provider, encoding, compress):
    program = caller(task, headers={"Content-Encoding": encoding})
    assert program.post(content=compress(json.dumps(program.body).encode())).is_success
    assert "content-encoding" not in provider.requests[0].headers
    refused = program.post(content=compress(b" " * (65 << 20)))
    assert (refused.status_code, "64 MiB" in refused.json()["error"]["message"]) == (413, True)
    assert program.post(content=b"not compressed").status_code == 400


def test_a_body_that_says_it_is_too_large_is_refused_unread(proxy):
    assert raw(proxy.url, "POST", "/openai/v1/responses", {"Content-Length": str(65 << 20)}) == 413


def test_no_path_or_header_reaches_another_endpoint_or_host(proxy, provider):
    paths = ["/openai/v1/models/../images", "/openai/v1/models/%2e%2e/images", "/openai/v1@127.0.0.1/x", "/v1/models"]
    assert [raw(proxy.url, "GET", path) for path in paths] == [400, 400, 404, 404]
    assert raw(proxy.url, "GET", "/openai/v1/responses", {"Upgrade": "websocket", "Connection": "Upgrade"}) == 426
    assert provider.requests == []
    other = free_address()
    assert raw(proxy.url, "GET", f"http://{other}/openai/v1/models", {"Host": other, "X-Forwarded-Host": other}) == 200
    assert provider.requests[0].headers["host"] == provider.url.removeprefix("http://")


def test_a_redirect_is_not_passed_on(caller, task, provider):
    provider.script = lambda request: 307
    assert (caller(task).post().status_code, task.status().tokens_spent) == (502, 0)


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://site.test"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "site.test"}]
)
def test_without_tokens_web_pages_are_kept_out(caller, task, provider, headers):
    assert caller(task, headers=headers).post().status_code in (403, 421)
    assert provider.requests == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--proxy", "0.0.0.0:0"], "callers are not authenticated"),
        (["--proxy", "127.0.0.1:0", "--upstream", "gemini=http://127.0.0.1:1"], "openai=URL or anthropic=URL"),
        (["--proxy", "127.0.0.1:0", "--upstream", "openai=127.0.0.1:1"], "must be a base URL"),
        (["--upstream", "openai=http://127.0.0.1:1"], "pass --proxy"),
    ],
)
def test_a_mistake_in_the_flags_stops_the_start(flags, cause):
    result = run_cli("serve", "--store", "memory", "--listen", "127.0.0.1:0", *flags)
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_token_travels_beside_the_callers_key_and_binds_it(with_tokens, provider):
    sidecar = with_tokens()

    def post(token, **more):
        return Caller(f"{sidecar.url}/t/a", headers={"Outrider-Token": token, **more}).post()

    assert [post(token).status_code for token in ("", "wrong", GUEST, TEAM)] == [401, 401, 403, 200]
    assert [post(TEAM, **{name: "other"}).status_code for name in ("Outrider-Space", "Outrider-Agent")] == [403, 403]
    (request,) = provider.requests
    assert (request.headers["authorization"], TEAM in str(request.headers)) == (f"Bearer {KEY}", False)
    assert [line.agent for line in Client(sidecar.process.address, "web", token=ADMIN).task("a").cost()] == ["coder"]
    Client(sidecar.process.address, token=ADMIN).open_task("a")
    assert post(GUEST).is_success
    assert "nothing caps their sum" in sidecar.log.read_text()


def test_a_held_key_goes_only_to_metered_and_harmless_routes_and_is_written_nowhere(with_tokens, provider, tmp_path):
    sidecar, bearer = with_tokens(env=HOLDING), {"Authorization": f"Bearer {TEAM}"}
    assert Caller(sidecar.url).post().status_code == 401
    assert Caller(sidecar.url, headers=bearer).post().is_success
    assert Caller(sidecar.url, "messages", headers={"Authorization": "", "x-api-key": TEAM}).post().is_success
    assert HTTP.get(f"{sidecar.url}/openai/v1/models", headers=bearer).is_success
    for method, path in (("GET", "files"), ("POST", "batches"), ("DELETE", "models/mine"), ("GET", "responses/r1")):
        assert HTTP.request(method, f"{sidecar.url}/openai/v1/{path}", headers=bearer).status_code == 403
    sent = [(it.headers.get("authorization"), it.headers.get("x-api-key")) for it in provider.requests]
    assert sent == [(f"Bearer {HELD}", None), (None, HELD), (f"Bearer {HELD}", None)]
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert (HELD.encode() in written, KEY.encode() in written) == (False, False)


def test_a_space_that_is_not_text_is_refused(caller):
    assert caller("a", headers={"Outrider-Space": b"caf\xe9"}).post().status_code == 400
