import json
import os
import re
import subprocess
import sys

import pytest
from transformers import AutoTokenizer

from outrider._providers.estimate import estimate
from tests.adapters.processes import ROOT

pytestmark = pytest.mark.integration


@pytest.mark.timeout(600)
def test_outrider_cost_matches_the_models_own_counts(process):
    command = [sys.executable, ROOT / "examples/adapters/local_model.py"]
    environment = {**os.environ, "OUTRIDER_ADDRESS": process.address}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(output)
    read, wrote, task = re.search(r"read (\d+) tokens and wrote (\d+)\.\nCompare: outrider cost (\S+)", output).groups()
    cost = json.loads(process.cli("cost", task, "--json"))
    total = [cost["total"][name] for name in ("input_tokens", "output_tokens", "tokens", "overrun_tokens")]
    assert total == [int(read), int(wrote), int(read) + int(wrote), 0]
    assert {line["agent"] for line in cost["lines"] if line["tokens"]} == {"writer", "critic"}


@pytest.mark.timeout(600)
def test_behind_the_proxy_it_is_stopped_and_charged_its_own_count(process):
    command = [sys.executable, ROOT / "examples/adapters/local_model_behind_proxy.py"]
    environment = {**os.environ, "OUTRIDER_ADDRESS": process.address, "PATH": f"{ROOT}/.venv/bin:{os.environ['PATH']}"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    (counted,) = re.findall(r"exited with 75\. The model itself counted (\d+) tokens", result.stdout)
    assert f" calls, {counted} of 1,000 tokens" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        (ROOT / "docs/budgets.md").read_text(),
        (ROOT / "clients/python/outrider/_wire.py").read_text(),
        json.dumps([{"id": number * 7919, "price": number / 7} for number in range(100)]),
    ],
    ids=["prose", "code", "numbers"],
)
def test_the_estimate_is_above_a_real_tokenizers_count_and_under_twice_it(text):
    real = len(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").encode(text))
    assert real < estimate(text) < 2 * real
