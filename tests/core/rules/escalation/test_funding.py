"""A reserve that suspends its task for want of budget, and the raise that lets the task go on."""

import pytest

from tests.core.rules.flows import Flow, reason

CONFIG = """
profiles:
  default: {max_tokens: 100}
stages:
  START:
    - {parallel: [writer, artist], next: DRAFTED}
  DRAFTED:
    - {target: editor, next: DONE}
"""


@pytest.fixture
def flow(tmp_path):
    flow = Flow(tmp_path, CONFIG)
    flow.start()
    return flow


def overspend(flow, **fields):
    return reason(flow.reserve(task="doc", agent="writer", tokens=500, suspends=True, **fields))


def test_a_raise_puts_the_stopped_steps_back_in_their_queues(flow):
    assert overspend(flow) == "token_limit"
    assert not flow.claim("artist")

    flow.raise_limits(task="doc", add={"tokens": 1_000})

    assert flow.where() == ("running", "START")
    assert len(flow.claim("artist")) == 1


def test_a_raise_routes_a_workflow_whose_steps_finished_meanwhile(flow):
    steps = flow.claim("writer") + flow.claim("artist")
    assert overspend(flow) == "token_limit"
    assert [flow.done(step) for step in steps] == [None, None]

    flow.raise_limits(task="doc", to={"tokens": 1_000})

    flow.do("editor")
    assert flow.where() == ("done", "DONE")


def test_a_repeat_of_the_reserve_gets_the_same_refusal_until_the_raise(flow):
    assert [overspend(flow, request_id="call") for _ in range(2)] == ["token_limit", "token_limit"]

    flow.raise_limits(task="doc", add={"tokens": 1_000})

    assert overspend(flow, request_id="call") is None
