import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from typer.testing import CliRunner

from outrider_server.cli import build_app
from outrider_server.config import json_schema

ROOT = Path(__file__).parents[3]


def run(*arguments):
    return CliRunner().invoke(build_app(arguments[0]), arguments)


def problems(text):
    return [error.message for error in Draft202012Validator(json_schema()).iter_errors(YAML(typ="safe").load(text))]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("init").exit_code == 0
    return tmp_path / "outrider.yaml"


def test_the_config_passes_check_and_names_its_schema(config):
    assert "0 warnings" in run("check", config.name).stdout
    schema = config.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert json.loads(Path(schema).read_text()) == json_schema()
    Draft202012Validator.check_schema(json_schema())
    assert problems(config.read_text()) == []


def test_its_commented_settings_are_valid_too(config, monkeypatch):
    monkeypatch.setenv("ONCALL_WEBHOOK", "https://localhost/hook")
    config.write_text(re.sub(r"(?m)^( *)# (?=\w+:|  )", r"\1", config.read_text()))
    assert "1 workflow and 0 warnings" in run("check", config.name).stdout
    assert problems(config.read_text()) == []


def test_nothing_of_the_users_is_overwritten(config):
    config.write_text("mine")
    assert "already exists" in run("init").stderr
    assert run("init", "--schema-only").exit_code == 0
    (schema := Path("outrider.schema.json")).write_text("mine")
    assert "not Outrider's schema" in run("init", "other.yaml").stderr
    assert config.read_text() == schema.read_text() == "mine"


def test_the_schema_accepts_the_configs_in_the_docs_and_examples():
    pages = [page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    texts = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    texts += [path.read_text(encoding="utf-8") for path in ROOT.glob("examples/*/*.yaml")]
    configs = [text for text in texts if re.search(rf"(?m)^({'|'.join(json_schema()['properties'])}):", text)]
    assert len(configs) > 5
    for text in configs:
        assert problems(text) == [], text


@pytest.mark.parametrize(
    "typo", ["profils: {}", "profiles: {a: {max_token: 1}}", "mode: shadwo", "stages: {A: [{traget: b}]}"]
)
def test_the_schema_rejects_a_typo(typo):
    assert problems(typo)
