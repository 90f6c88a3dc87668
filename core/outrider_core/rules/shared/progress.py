"""A changed board value counts as progress, and so does a new step. Either restarts its agent's loop counts."""

from dataclasses import replace

from msgspec import structs

from outrider_core.detectors import observe_board
from outrider_core.detectors.settings import LoopSettings
from outrider_core.rules.shared.call import Call
from outrider_core.state.events import Observed, Run, Step
from outrider_core.state.observation import Observation, short_name
from outrider_core.state.world import Task


def note_write(call: Call, task: Task, agent: str, key: str, value: bytes) -> None:
    if agent and task.chatter and (observation := observe_board(task.conversation, agent, key, value)):
        call.emit(Observed(task.id, observation))


def note_relayed(call: Call, task: Task, sender: str, recipient: str, seen: Observation) -> None:
    """A message from another task is heard in this one too, under the names that its two agents have here."""
    names = {"sender": short_name(sender), "recipient": short_name(recipient)}
    call.emit(Observed(task.id, structs.replace(seen, index=task.conversation.length, relayed=True, **names)))


def note_step(call: Call, task: Task, run: Run, step: Step) -> None:
    """A new step may repeat the calls of the last one, unless it revisits a stage with the same payload."""
    work = f"step at {run.stage}, branch {step.id if step.item else 0}, attempt {step.attempt}"
    note_write(call, task, step.agent, work, b"" if step.item else run.payload)


def note_branch_done(call: Call, task: Task, step: Step) -> None:
    """Counts a finished branch as progress, so that its calls do not count against the branches still running."""
    note_write(call, task, step.agent, f"branch {step.id} done", b"")


def allow_for_branches(task: Task, agent: str, loops: LoopSettings) -> LoopSettings:
    """Parallel branches share their agent's loop counts, so each extra branch is allowed one more repeat."""
    if len(task.active_steps) < 2:
        return loops
    others = sum(task.steps[id].agent == agent for id in task.active_steps) - 1
    if others < 1:
        return loops
    return replace(loops, repeats=loops.repeats + others, near_repeats=loops.near_repeats + others)
