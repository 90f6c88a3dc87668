"""Accents stored apart from their letters look like typed ones, so a result that turns on them says so."""

import unicodedata

import pytest
from typer.testing import CliRunner

from outrider_server.cli import build_app

CONFIG = """stages: {A: [{condition: "ctx.payload['city'] == 'Huế'", target: a}, {goto: DONE}]}"""
CASES = "cases: [{stage: A, payload: {city: Huế}, expect: {target: a}}]"


def run(*arguments):
    return CliRunner().invoke(build_app(arguments[0]), list(map(str, arguments)))


@pytest.mark.parametrize(("config_form", "data_form"), [("NFC", "NFC"), ("NFD", "NFC"), ("NFC", "NFD")])
def test_route_and_a_failed_case_name_the_cause(tmp_path, config_form, data_form):
    (config := tmp_path / "outrider.yaml").write_bytes(unicodedata.normalize(config_form, CONFIG).encode())
    (cases := tmp_path / "cases.yaml").write_bytes(unicodedata.normalize(data_form, CASES).encode())
    routed = run("route", config, "--stage", "A", "--payload", unicodedata.normalize(data_form, '{"city": "Huế"}'))
    checked = run("check", config, "--cases", cases)

    differ = config_form != data_form
    assert (routed.exit_code, checked.exit_code) == (0, int(differ))
    for ran in (routed, checked):
        assert ("use Unicode form NFC" in ran.stderr) == differ
