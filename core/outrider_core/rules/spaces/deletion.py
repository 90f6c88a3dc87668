"""Whether a space may go. The server does the deleting."""

from outrider.v1 import common_pb2 as common
from outrider.v1 import spaces_pb2 as pb
from outrider_core.rules.shared import Call, Refuse
from outrider_core.state.world import World


def delete_space(call: Call, request: pb.DeleteSpaceRequest, response: pb.DeleteSpaceResponse) -> None:
    if not request.force and (call.world.tasks or call.world.shared.leases or call.summaries):
        message = "the space has unfinished tasks or held locks; end them first, or delete it with force"
        raise Refuse(common.REASON_CONFLICT, message)
    response.deleted = call.world.revision > 0


def is_empty(world: World) -> bool:
    """Whether it holds nothing outside the archive, not even a pause, a period's spending or a reply for a retry."""
    shared = world.shared
    tables = (
        world.tasks,
        shared.leases,
        world.pauses,
        world.label_pauses,
        world.receipts,
        world.accounts,
        world.alerts,
    )
    return not (any(tables) or shared.board.size or world.unreported)
