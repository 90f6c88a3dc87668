import json

from tests.support import run_cli


def test_a_failure_to_start_is_one_json_line_whatever_it_quotes(tmp_path):
    result = run_cli("serve", "--log-format", "json", "--config", tmp_path / 'a"\n{b}')
    entry = json.loads(result.stderr)
    assert (result.returncode, list(entry), entry["level"]) == (1, ["time", "level", "logger", "message"], "error")
    assert entry["message"] == f'{tmp_path}/a"\n{{b}}:1:1: cannot read the file: No such file or directory'
