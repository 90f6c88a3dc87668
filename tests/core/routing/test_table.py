from dataclasses import replace

import pytest

from outrider_core.routing.table import Rule, Workflow, WorkflowLimits

# As the first release stores it. Tasks hold such bytes for good, so every later release must read these.
STORED = (
    b'{"format":1,"limits":{"cost_micros":null,"steps":100,"time":null,"tokens":9,"tool_calls":null,"turns":null,'
    b'"visits":5},"name":"w","profile":"default","stages":{"A":[{"attempts":3,"backoff":1.0,"condition":"True",'
    b'"escalate":false,"fallback":["b"],"for_each":null,"goto":null,"id":"r","into":null,"lease":30.0,'
    b'"max_parallel":16,"next":["DONE"],"parallel":[],"queue_timeout":600.0,"target":"a","timeout":300.0}]},'
    b'"start":"A","terminal":["DONE"]}'
)
RULE = Rule("r", "True", target="a", next=("DONE",), fallback=("b",))
WORKFLOW = Workflow("w", "A", ("DONE",), {"A": (RULE,)}, WorkflowLimits(tokens=9))


def test_a_workflow_stored_by_the_first_release_is_read_back():
    assert Workflow.from_source(STORED) == WORKFLOW


def test_a_workflow_survives_storage_with_its_version():
    restored = Workflow.from_source(WORKFLOW.source)
    assert (restored, restored.version) == (WORKFLOW, WORKFLOW.version)


def test_a_source_that_lacks_a_newer_field_keeps_its_bytes():
    older = STORED.replace(b'"backoff":1.0,', b"")
    assert Workflow.from_source(older).source == older


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="format 3"):
        Workflow.from_source(STORED.replace(b'"format":1', b'"format":3'))


def test_the_version_follows_the_order_of_rules_but_not_of_stages():
    other = Rule("other", goto="DONE")

    def version(**stages):
        return replace(WORKFLOW, stages=stages).version

    assert version(A=(RULE,), B=(other,)) == version(B=(other,), A=(RULE,))
    assert version(A=(RULE, other)) != version(A=(other, RULE))
