import subprocess
import sys
from pathlib import Path

from outrider_server.config import review
from outrider_server.config.cases import run_cases

EXAMPLE = Path(__file__).parents[2] / "examples/pipeline"


def test_the_cases_cover_every_rule_of_a_table_without_warnings():
    reviewed = review(EXAMPLE / "outrider.yaml")
    report = run_cases(EXAMPLE / "cases.yaml", reviewed.settings)
    assert (reviewed.warnings, report.failures, report.uncovered) == ((), (), ())


def test_every_agent_works_and_every_document_ends():
    output = subprocess.check_output([sys.executable, EXAMPLE / "run.py"], text=True, timeout=100)
    assert output.endswith("=> Hooli and Initech: 48027\n23 agents did 978 steps\n58 PUBLISHED, 2 REJECTED\n")
