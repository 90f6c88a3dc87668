"""Cancelling or purging every task that has some labels. It goes a page at a time, so that other calls are served."""

from collections.abc import AsyncIterator
from typing import Any

from outrider.v1 import tasks_pb2 as pb
from outrider_core.engine.dispatch import command_of
from outrider_core.engine.operations import OPERATIONS, Operation
from outrider_core.rules.shared.outcomes import Invalid
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.stores.base import Store

OPERATION_NAMES = ("cancel_task", "purge_task")
_UNFINISHED = (pb.TASK_STATE_RUNNING, pb.TASK_STATE_SUSPENDED)
_AT_ONCE = 100


async def serve(runner: SpaceRunner, store: Store, operation: Operation, request: Any) -> Any:
    if request.task:
        raise Invalid("give a task or labels, not both")
    response, labels = operation.response_type(), dict(request.labels)
    each = operation.request_type()
    each.CopyFrom(request)
    for field in {"labels", "serial", "request_id"}.intersection(each.DESCRIPTOR.fields_by_name):
        each.ClearField(field)
    is_purge = operation.name == "purge_task"
    for state in (pb.TASK_STATE_UNSPECIFIED,) if is_purge else _UNFINISHED:
        async for statuses in _pages(runner, labels, state):
            ids = [it.id for it in statuses if not (is_purge and it.state in _UNFINISHED)]
            commands = [command_of(operation, _for_task(each, id)) for id in ids]
            response.count += sum(not reply.HasField("refusal") for reply in await runner.apply_each(commands))
            if is_purge:
                response.unfinished += len(statuses) - len(ids)
    if is_purge:
        # Retention may have taken tasks whose spending the rollup still has under the label.
        if request.remove_labels and len(labels) == 1 and not response.unfinished:
            runner.run(runner.space.forget_labels, labels.items())
            await runner.tidy()
            await runner.committer.until_committed()
            await store.forget_usage(runner.space.name, list(labels.items()))
        if not runner.is_blank:
            await runner.scrub()
    response.revision = runner.space.world.revision
    return response


async def _pages(runner: SpaceRunner, labels: dict[str, str], state: Any) -> AsyncIterator[list[pb.TaskStatus]]:
    request = pb.ListTasksRequest(labels=labels, state=state)
    while True:
        page = await runner.call(OPERATIONS["list_tasks"], request)
        for start in range(0, len(page.tasks), _AT_ONCE):
            yield page.tasks[start : start + _AT_ONCE]
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _for_task(template: Any, task_id: str) -> Any:
    request = type(template)(task=task_id)
    request.MergeFrom(template)
    return request
