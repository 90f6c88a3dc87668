"""Files as people save them."""

import codecs
import json

import pytest

from outrider_server.config import load

CLEAN = """\
stages:
  NO:
    - condition: "ctx.payload.get('loại') == '发票'"
      target: kế_toán
      timeout: 5m
      next: ON
  ON:
    - {target: 审核员, timeout: 5m, next: DONE}
"""
MERGED = """\
x-slow: &slow {timeout: 5m, next: DONE}
x-other: &other {timeout: 1s, target: 审核员}
stages:
  NO:
    - next: ON
      <<: *slow
      condition: "ctx.payload.get('loại') == '发票'"
      target: kế_toán
  ON:
    - <<: [*slow, *other]
"""
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16-le": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "comments": "# 配置\n" + CLEAN.replace("next: ON", "next: ON  # tiếp theo"),
    "unquoted": CLEAN.replace('"', ""),
    "markers": f"---\n{CLEAN}---\n",
    "declares-1.1": f"%YAML 1.1\n---\n{CLEAN}",
    "merge-keys": MERGED,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_routes_like_the_clean_one(write, form):
    clean = load(write(CLEAN))
    assert list(clean.workflows["default"].stages) == ["NO", "ON"]
    assert load(write(SAVED[form])) == clean


def test_json_is_a_config_too(write):
    assert load(write(json.dumps({"agents": ["🤖"]}, indent="\t"))).agents == {"🤖"}


@pytest.mark.parametrize("name", ["007", "1.10", "TRUE", "2024-01-01", "0x_", "="])
def test_a_name_that_looks_like_something_else_is_kept_as_written(write, name):
    workflow = load(write(f"stages:\n  A:\n    - goto: {name}\n  {name}:\n    - goto: DONE")).workflows["default"]
    assert workflow.stages["A"][0].goto == name
    assert name in workflow.stages


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("limits:\n\twaiters: 1", "2:1: a tab is not allowed here"),
        ("mode: shadow\nlimits: {}\nmode: enforce", "3:1: duplicate key 'mode'; it is also on line 1"),
        ("mode: shadow\n---\nmode: enforce", "2:1: a second document"),
        ("mode:\xa0shadow\nlimits: {}", "line 1 has U+00A0"),
        ("mode：shadow\nlimits: {}", "line 1 has U+FF1A"),
        ("mode: 'shadow\nlimits: {}\n", "from line 1"),
        ("limits: *missing", "1:9: *missing needs an anchor"),
        ("limits: &self {a: *self}", "1:19: *self needs an anchor"),
        ("limits: {<<: 1}", "merges a mapping"),
        ("mode: !!python/name:print ''", "1:7: YAML reads"),
        ("mode: shadow\n# é".encode("cp1252"), "2:3: this is not UTF-8 text"),
        ("# é\nmode: \x07", "2:7: the control character U+0007"),
        ('agents: ["\\ud800"]', "1:10: this escape is half of a character"),
        ("stages:\n  A:\n    - condition: 'a' in ctx.payload\n", "put the whole expression in double quotes"),
        ("stages:\n  A:\n    - condition:\n      goto: DONE", "3:7: stages.A[1].condition: it has no value"),
    ],
)
def test_a_broken_file_is_refused_with_its_place_and_cause(refusal, content, expected):
    assert expected in refusal(content)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "written",
    [
        "ctx.payload['发票'] == true",
        "true",
        '"ctx.payload[\\"t\\"] == true"',
        "'ctx.payload[''t''] == true'",
        "&name ctx.stage == true",
        ">-\n        ctx.stage == 't' and\n        ctx.payload == true",
        "|  # c\n        ctx.stage == 't'\n\n          and true",
    ],
)
def test_a_fault_in_a_condition_is_placed_in_the_file(refusal, written, encoding, ending):
    text = f"stages:\n  A:\n    - goto: DONE\n      condition: {written}\n"
    *above, line = text[: text.index("true")].split("\n")
    found = refusal(text.replace("\n", ending).encode(encoding))
    assert found == f"{len(above) + 1}:{len(line) + 1}: bad condition: write `True`, not `true`"


@pytest.mark.parametrize("shape", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_a_small_file_that_would_expand_past_the_limit_is_refused(refusal, shape):
    levels = [f"x-{n}: &a{n} " + shape.format(f"*a{n - 1}") for n in range(1, 15)]
    assert "the limit is 4,194,304" in refusal("\n".join(["x-0: &a0 {key: value}", *levels]))


def test_a_large_file_is_refused_with_its_size(refusal):
    assert "4,194,305 bytes, and the limit is 4,194,304" in refusal(b"#" * (4 * 1024 * 1024 + 1))


def test_depth_is_limited_through_aliases_too(write, refusal):
    load(write("x-a: " + "[" * 31 + "]" * 31))
    assert "33 deep, and the limit is 32" in refusal("x-a: " + "[" * 100 + "]" * 100)
    assert "33 deep" in refusal("x-a: &a " + "[" * 31 + "]" * 31 + "\nx-b: [*a]")
