from outrider_core.state.appliers.registry import applies
from outrider_core.state.conversation import Conversation
from outrider_core.state.events import Acknowledged, Cursor, Delivery, Mail, MailboxRecord, Observed, Pace, Remembered
from outrider_core.state.mailbox import Mailbox
from outrider_core.state.timers import Timer
from outrider_core.state.world import World


@applies(MailboxRecord)
def mailbox_opened(world: World, event: MailboxRecord) -> None:
    task = world.tasks[event.task]
    task.mailboxes[event.agent] = Mailbox(event.agent, event.number, event.last_sequence)
    world.grow(task, 2 * event.weight() + len(event.agent))


@applies(Mail)
def mailed(world: World, mail: Mail) -> None:
    task = world.tasks[mail.task]
    box = task.mailboxes[mail.recipient]
    world.keep(task, box.mail, mail.sequence, mail)
    box.last_sequence = max(box.last_sequence, mail.sequence)
    box.enqueue(mail)
    world.waits.touch("mail", mail.task, mail.recipient)


@applies(Delivery)
def delivered(world: World, delivery: Delivery) -> None:
    box = world.tasks[delivery.task].mailboxes[delivery.agent]
    box.deliveries[delivery.sequence] = delivery
    world.timers.set(delivery.task, Timer.DELIVERY, (delivery.agent, delivery.sequence), delivery.due, delivery.agent)
    mail = box.mail[delivery.sequence]
    box.dequeue(mail)
    if delivery.state == "queued":
        box.enqueue(mail)
        world.waits.touch("mail", delivery.task, delivery.agent)


@applies(Acknowledged)
def acknowledged(world: World, event: Acknowledged) -> None:
    task = world.tasks[event.task]
    box = task.mailboxes[event.agent]
    box.dequeue(world.forget(task, box.mail, event.sequence))
    box.deliveries.pop(event.sequence, None)
    world.timers.set(event.task, Timer.DELIVERY, (event.agent, event.sequence), 0)


@applies(Cursor)
def cursor_moved(world: World, cursor: Cursor) -> None:
    task = world.tasks[cursor.task]
    world.keep(task, task.cursors, cursor.agent, cursor)


@applies(Pace)
def paced(world: World, pace: Pace) -> None:
    task = world.tasks[pace.task]
    world.keep(task, task.paces, pace.agent, pace)


@applies(Observed)
def observed(world: World, event: Observed) -> None:
    task = world.tasks[event.task]
    before = task.conversation.size
    task.conversation.apply(event.observation)
    world.grow(task, task.conversation.size - before)


@applies(Remembered)
def remembered(world: World, event: Remembered) -> None:
    task = world.tasks[event.task]
    before = task.conversation.size
    task.conversation = Conversation() if event.memory is None else Conversation.restore(event.memory)
    world.grow(task, task.conversation.size - before)
