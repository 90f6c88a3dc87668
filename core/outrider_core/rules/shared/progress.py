"""A really changed board value is progress, and so is a new step. Each restarts its agent's loop counts."""

from dataclasses import replace

from outrider_core.detectors import observe_board
from outrider_core.detectors.settings import LoopSettings
from outrider_core.rules.shared.call import Call
from outrider_core.state.events import Observed, Run, Step
from outrider_core.state.world import Task


def note_write(call: Call, task: Task, agent: str, key: str, value: bytes) -> None:
    if agent and task.chatter and (observation := observe_board(task.conversation, agent, key, value)):
        call.emit(Observed(task.id, observation))


def note_step(call: Call, task: Task, run: Run, step: Step) -> None:
    """New work may rightly begin as the last did. A stage that is revisited with the same payload is not new."""
    work = f"step at {run.stage}, branch {step.id if step.item else 0}, attempt {step.attempt}"
    note_write(call, task, step.agent, work, b"" if step.item else run.payload)


def note_branch_done(call: Call, task: Task, step: Step) -> None:
    """Its calls must not count against the branches that are still out."""
    note_write(call, task, step.agent, f"branch {step.id} done", b"")


def allow_for_branches(task: Task, agent: str, loops: LoopSettings) -> LoopSettings:
    """Branches that are out at once share their agent's counts, and each may rightly do once what the others do."""
    if len(task.active_steps) < 2:
        return loops
    others = sum(task.steps[id].agent == agent for id in task.active_steps) - 1
    if others < 1:
        return loops
    return replace(loops, repeats=loops.repeats + others, near_repeats=loops.near_repeats + others)
