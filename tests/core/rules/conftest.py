import pytest

from tests.core.harness import Harness


@pytest.fixture
def core():
    """A space with a task "t" that has room for anything."""
    core = Harness()
    core.open_task(name="t", limits={"tokens": 10**9, "turns": 10**6})
    return core
