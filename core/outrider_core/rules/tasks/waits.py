"""Showing the wait-for graph, and the cycles that were kept out of it."""

from operator import attrgetter

from outrider.v1 import common_pb2 as common
from outrider.v1 import locks_pb2 as pb
from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.paging import page
from outrider_core.rules.tasks import deadlock
from outrider_core.state.waits import Refused, Waiter
from outrider_core.state.world import World


def remember_cycle(call: Call, refusal: common.Refusal, shadow: bool) -> None:
    tasks = {task for wait in refusal.cycle for task in (wait.task, wait.target if wait.kind == "task" else "")}
    described = pb.RefusedCycle(at=call.wall, cycle=refusal.cycle, shadow=shadow).SerializeToString()
    call.world.waits.refused.appendleft(Refused(frozenset(tasks), described))


def list_waits(call: Call, request: pb.ListWaitsRequest, response: pb.ListWaitsResponse) -> None:
    world = call.world
    tree = {task.id for task in call.task().tree()} if call.task_id else None
    blocked = {waiter for queue in world.waits.by_topic.values() for waiter in queue if waiter.blocker}
    waiters = sorted((it for it in blocked if tree is None or it.task in tree), key=attrgetter("arrival"))
    described = (_describe(world, waiter) for waiter in waiters)
    response.waits.extend(page(((wait, wait.ByteSize()) for wait in described), request.page_size)[0])
    response.total = len(waiters)
    refused = (it.described for it in world.waits.refused if tree is None or it.tasks & tree)
    response.refused.extend(map(pb.RefusedCycle.FromString, page((it, len(it)) for it in refused)[0]))


def _describe(world: World, waiter: Waiter) -> common.Wait:
    assert waiter.blocker
    kind, task_id, name = waiter.blocker
    lease = world.scope(task_id).leases.get(name) if kind == "lock" else None
    return deadlock.describe(waiter, lease.agent if lease else name if kind == "reply" else "")
