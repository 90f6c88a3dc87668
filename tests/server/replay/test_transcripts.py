import io
import json

import pytest

from outrider_core.detectors import Utterance
from outrider_server.replay.transcripts import BadLine, Transcript, read_transcripts

HELLO = {"sender": "ann", "receiver": "bob", "text": "Xin chào"}
GOOD = json.dumps({"id": "good", "messages": [HELLO]}, ensure_ascii=False).encode()


def utterances(*messages):
    (transcript,) = read_transcripts([json.dumps({"messages": messages}).encode()])
    return transcript.utterances


def test_a_bom_crlf_and_blank_lines_change_nothing():
    expected = Transcript("good", [(0, Utterance("ann", "bob", "Xin chào"))])
    assert list(read_transcripts([b"\xef\xbb\xbf" + GOOD + b"\r\n", b"\r\n", b"  \n", GOOD])) == [expected] * 2


def test_optional_fields_are_read_and_time_carries_on():
    call = {**HELLO, "kind": "tool_call", "call_id": 7, "polling": True, "failed": False, "at": 5, "other": 1}
    assert utterances(call, {**HELLO, "receiver": "group", "text": None}) == [
        (0, Utterance("ann", "bob", "Xin chào", "tool_call", "7", failed=False, polling=True, at=5.0)),
        (1, Utterance("ann", "group", "", at=5.0, broadcast=True)),
    ]


def test_half_a_surrogate_pair_is_kept():
    assert utterances({**HELLO, "text": "cut \ud83d"})[0][1].text == "cut \ud83d"


def test_openai_messages_keep_their_indexes():
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in ("ls", "pwd")]
    assert utterances(
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Look around."}]},
        {"role": "assistant", "content": "Looking.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "pwd", "content": "/home"},
        {"role": "assistant", "content": "At home."},
    ) == [
        (1, Utterance("user", "assistant", "Look around.")),
        (2, Utterance("assistant", "assistant", "Looking.")),
        (2, Utterance("assistant", "ls", "{}", "tool_call", "ls")),
        (2, Utterance("assistant", "pwd", "{}", "tool_call", "pwd")),
        (3, Utterance("pwd", "assistant", "/home", "tool_result", "pwd")),
        (4, Utterance("assistant", "user", "At home.")),
    ]


def test_keys_kinds_and_roles_are_read_in_any_case():
    call = {"Sender": "ann", "RECEIVER": "ls", "Text": "", "Kind": "TOOL_CALL", "callId": "c"}
    answer = {"Role": "Assistant", "toolCalls": [{"id": "d", "function": {"name": "pwd"}}]}
    assert utterances(call, answer) == [
        (0, Utterance("ann", "ls", "", "tool_call", "c")),
        (1, Utterance("assistant", "pwd", "", "tool_call", "d")),
    ]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"content": None, "tool_calls": None, "refusal": "No."}, "No."),
        ({"content": [{"type": "refusal", "refusal": "No."}]}, "No."),
        ({"content": ["One", {"type": "output_text", "text": "two"}, {"url": "é"}]}, 'One\ntwo\n{"url": "é"}'),
        ({"content": {"rows": 0}}, '{"rows": 0}'),
        ({"content": [], "tool_calls": []}, ""),
    ],
)
def test_openai_content_is_read_in_each_of_its_shapes(fields, text):
    assert utterances({"role": "assistant", **fields}) == [(0, Utterance("assistant", "user", text))]


def test_custom_tools_and_calls_without_ids_are_paired_with_their_results():
    calls = [
        {"id": 1, "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}},
        {"id": None, "function": {"name": "ls", "arguments": None}},
        {"function": {"name": "cat", "arguments": {"path": "a"}}},
    ]
    results = [{"role": "tool", "tool_call_id": 1, "content": 1}, {"role": "tool", "name": "ls", "content": "a"}]
    assert [said for _, said in utterances({"role": "assistant", "content": None, "tool_calls": calls}, *results)] == [
        Utterance("assistant", "sql", "SELECT 1", "tool_call", "1"),
        Utterance("assistant", "ls", "", "tool_call"),
        Utterance("assistant", "cat", '{"path": "a"}', "tool_call"),
        Utterance("sql", "assistant", "1", "tool_result", "1"),
        Utterance("ls", "assistant", "a", "tool_result"),
    ]


def test_a_utf_16_file_gets_one_message_and_not_one_a_line():
    (bad,) = read_transcripts(io.BytesIO((f"{GOOD.decode()}\r\n" * 3).encode("utf-16")))
    assert bad.number == 1
    assert "the file is UTF-16; save it as UTF-8" in bad.cause


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "not JSON at column 2"),
        (b"[]", "no conversation"),
        (b'{"id": "x"}', "`messages`"),
        (b'{"messages": [{"sender": "a", "text": ""}]}', "message 0: Object missing required field `receiver`"),
        (b'{"messages": [{"sender": "a", "receiver": "b", "text": "", "kind": "shout"}]}', "'shout'"),
        (b'{"messages": [{"sender": "a", "receiver": "b", "text": "", "at": NaN}]}', "`at` must be a number"),
        (b'{"messages": [{"role": "robot"}]}', "unknown role 'robot'"),
        (b'{"messages": [{"role": "assistant", "tool_calls": [{"id": "ls"}]}]}', "needs a `name`"),
        (GOOD + b"\r" + GOOD, "end with CR alone"),
        (GOOD.decode().encode("cp1252"), "not UTF-8"),
        ('{"messages": []}'.encode("utf-16-le"), "UTF-16"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_the_next_is_read(line, cause):
    bad, good = read_transcripts([b"\n", line, GOOD])
    assert isinstance(bad, BadLine)
    assert (bad.number, good.id) == (2, "good")
    assert cause in bad.cause


def lap(dialect, id):
    """One failing call, as each program logs it."""
    arguments, error = {"cmd": "make"}, "no rule"
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "sh", "input": arguments}]}
    used = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": error}]}
    items = [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": id, "name": "sh", "arguments": json.dumps(arguments)},
        {"type": "function_call_output", "call_id": id, "output": error},
    ]
    chained = [
        {"type": "ai", "content": "", "tool_calls": [{"id": id, "name": "sh", "args": arguments}]},
        {"type": "tool", "content": error, "tool_call_id": id},
    ]
    return {
        "anthropic": [use, used],
        "responses": items,
        "responses with other items": [
            {"type": "mcp_list_tools", "id": "l", "tools": []},
            {"type": "compaction", "encrypted_content": "x"},
            {"type": "item_reference", "id": "r"},
            {"type": "tool_search_call", "call_id": "t", "arguments": {}},
            {"type": "tool_search_output", "call_id": "t", "tools": []},
            *items,
        ],
        "langchain": chained,
        "langchain dicts": [{"type": it["type"], "data": it} for it in chained],
        "langchain dumps": [{"lc": 1, "type": "constructor", "kwargs": it} for it in chained],
        "claude code": [{"type": "title", "sessionId": "s"}]
        + [{"type": it["role"], "sessionId": "s", "message": it} for it in (use, used)],
        "codex": [{"type": "event_msg", "payload": {"type": "token_count"}}]
        + [{"type": "response_item", "payload": it} for it in items],
    }[dialect]


@pytest.mark.parametrize(
    "saved",
    [
        lambda messages: "\n".join(map(json.dumps, messages)),
        lambda messages: json.dumps(messages, indent=2),
        lambda messages: json.dumps({"messages": messages}),
        lambda messages: json.dumps({"info": {}, "runs": [{"messages": messages}]}, indent=1).replace("\n", "\r\n"),
    ],
    ids=["a message a line", "a list", "a conversation a line", "a document"],
)
@pytest.mark.parametrize(
    "dialect",
    [
        *("anthropic", "responses", "responses with other items"),
        *("langchain", "langchain dicts", "langchain dumps", "claude code", "codex"),
    ],
)
def test_every_dialect_gives_the_same_calls_however_it_is_saved(dialect, saved):
    (transcript,) = read_transcripts(io.BytesIO(saved(lap(dialect, "a") + lap(dialect, "b")).encode()))
    assert [said for _, said in transcript.utterances] == [
        said
        for id in "ab"
        for said in (
            Utterance("assistant", "sh", '{"cmd": "make"}', "tool_call", id),
            Utterance("sh", "assistant", "no rule", "tool_result", id),
        )
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no messages"),
        (b"name,age\n" * 50_000, "not JSON"),
        (b'{"level": "info"}\n' * 50_000, "no conversation"),
        (json.dumps({"rows": list(range(999))}, indent=2).encode(), "no conversation"),
        (json.dumps({"messages": [HELLO] * 99}, indent=2).encode()[:-20], "not JSON"),
        (bytes(range(128, 256)) * 99, "not UTF-8"),
    ],
    ids=["empty", "csv", "another log", "other JSON", "cut short", "binary"],
)
def test_any_other_file_gets_one_line(content, cause):
    (bad,) = read_transcripts(io.BytesIO(content))
    assert cause in bad.cause
