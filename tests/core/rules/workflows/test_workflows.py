from outrider.v1 import common_pb2 as common


def test_a_task_without_a_workflow_has_none_to_show(core):
    assert core.get_workflow(task="t").refusal.reason == common.REASON_NOT_FOUND
