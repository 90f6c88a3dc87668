"""A really changed board value is progress, which restarts its writer's loop counts."""

from outrider_core.detectors import observe_board
from outrider_core.rules.call import Call
from outrider_core.state.events import Observed
from outrider_core.state.world import Task


def note_write(call: Call, task: Task, agent: str, key: str, value: bytes) -> None:
    if agent and task.chatter and (observation := observe_board(task.conversation, agent, key, value)):
        call.emit(Observed(task.id, observation))
