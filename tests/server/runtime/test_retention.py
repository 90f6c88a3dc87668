from tests.support import eventually


def test_a_finished_task_is_forgotten_when_retention_ends_and_a_live_one_is_not(connect):
    sidecar = connect("limits: {retention: 1s}")
    sidecar.open_task("live")
    sidecar.open_task("old").finish()
    eventually(lambda: [status.id for status in sidecar.tasks()] == ["live"])
    assert sidecar.open_task("old").status().state == "running"
