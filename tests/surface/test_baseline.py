"""A program written against a release keeps working. `.ci/steps/contract.sh` checks the same of the protos."""

import re
import shutil
from collections import Counter

import pytest

from tests.surface import facts

# Released facts that were widened, each with the fact that now covers every use of it.
WIDENED = {
    "outrider replay argument 1: Path, required": "outrider replay argument 1: list, default None",
    "outrider replay requires 1": "outrider replay requires 0",
    "outrider purge argument 1: str, required": "outrider purge argument 1: str, default None",
    "outrider purge requires 1": "outrider purge requires 0",
}


@pytest.mark.parametrize("name", facts.SURFACES)
def test_all_that_was_released_is_still_there_and_all_that_is_new_is_listed(name):
    present, frozen = set(facts.SURFACES[name]()), facts.frozen(name)
    assert not sorted({WIDENED.get(fact, fact) for fact in frozen} - present), (
        "these were released, so they must keep working"
    )
    assert not sorted(present - frozen), "make these private, or freeze them with `make baseline`"


def test_a_variable_means_the_same_flag_and_type_in_every_command():
    uses = {found.groups() for fact in facts.cli() if (found := re.search(r"(--\S+): (\w+),.*\$(\w+)$", fact))}
    assert Counter(variable for _, _, variable in uses).most_common(1)[0][1] == 1


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("def purge(self", "def erase(self", "outrider.Task.purge"),
        ("def purge(self, *,", "def purge(self, *, sure: bool,", "outrider.Task.purge requires ()"),
        ('def cancel(self, note: str = "")', 'def cancel(self, why: str = "")', "outrider.Task.cancel(note='') at 1"),
    ],
)
def test_a_breaking_change_to_the_client_loses_a_fact(tmp_path, old, new, lost):
    task = shutil.copytree(facts.CLIENT / "outrider", tmp_path / "outrider") / "_sync/task.py"
    task.write_text(task.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    assert lost in facts.frozen("python") - set(facts.python(tmp_path))
