from outrider_core.state.appliers.registry import applies
from outrider_core.state.events import (
    Decided,
    Escalation,
    EscalationEnded,
    LabelsPaused,
    LabelsUnpaused,
    Numbering,
    Paused,
    Receipt,
    ReceiptEnded,
    Unpaused,
)
from outrider_core.state.timers import Timer
from outrider_core.state.world import World


@applies(Escalation)
def escalated(world: World, escalation: Escalation) -> None:
    world.keep(world.tasks[escalation.task], world.escalations, escalation.task, escalation)
    world.timers.set(escalation.task, Timer.ESCALATION, "", escalation.due)
    if escalation.unannounced:
        world.unannounced[escalation.task] = None
    else:
        world.unannounced.pop(escalation.task, None)
    world.waits.touch("escalations")


@applies(EscalationEnded)
def escalation_ended(world: World, event: EscalationEnded) -> None:
    world.forget(world.tasks[event.task], world.escalations, event.task)
    world.timers.set(event.task, Timer.ESCALATION, "", 0)
    world.unannounced.pop(event.task, None)


@applies(Decided)
def decided(world: World, decision: Decided) -> None:
    world.keep_latest(world.decisions, decision.id, decision, decision.keep)


@applies(Paused)
def paused(world: World, pause: Paused) -> None:
    world.keep(world.shared, world.pauses, pause.agent, pause)


@applies(Unpaused)
def unpaused(world: World, event: Unpaused) -> None:
    world.forget(world.shared, world.pauses, event.agent)
    world.waits.touch("unpaused")


@applies(LabelsPaused)
def labels_paused(world: World, pause: LabelsPaused) -> None:
    world.keep(world.shared, world.label_pauses, pause.labels, pause)


@applies(LabelsUnpaused)
def labels_unpaused(world: World, event: LabelsUnpaused) -> None:
    world.forget(world.shared, world.label_pauses, event.labels)
    world.waits.touch("unpaused")
    for agent in world.queues:
        world.waits.touch("steps", agent)


@applies(Numbering)
def renumbered(world: World, numbering: Numbering) -> None:
    world.numbering = numbering


@applies(Receipt)
def receipted(world: World, receipt: Receipt) -> None:
    world.keep(world.shared, world.receipts, receipt.key, receipt)
    world.timers.set("", Timer.RECEIPT, receipt.key, receipt.due)


@applies(ReceiptEnded)
def receipt_ended(world: World, event: ReceiptEnded) -> None:
    world.forget(world.shared, world.receipts, event.key)
    world.timers.set("", Timer.RECEIPT, event.key, 0)
