import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/fan_out.py"


def test_the_fan_out_uses_nearly_all_its_budget_and_cost_says_where():
    output = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True).stdout
    spent = re.search(r"Task market-study is done, and has spent ([\d,]+) of 200,000 tokens", output)
    assert 185_000 < int(spent[1].replace(",", "")) <= 200_000
    assert output.count("stopped by max_tokens") == 10
    assert all(re.search(rf"^ ?{name} +[\d,]+ +\d+%", output, re.M) for name in ("reader", "large", "patents"))
