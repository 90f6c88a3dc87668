"""docs/blackboard.md, on messages"""

from collections import Counter

from outrider.v1 import gateway_pb2 as gateway
from outrider.v1.common_pb2 import Reason
from tests.simulation.model.base import Base, Refused, Thing

LOOPS = {"repeat", "cycle", "near_repeat", "ping_pong", "polite_echo"}


class Mail(Base):
    def addresses(self, task, sender, to):
        """Each mailbox that `to` names, as its task, its agent, and the name that it knows the sender by."""
        child_name, _, agent = to.rpartition("/")
        if child := self.tasks.get(f"{task.id}/{child_name}"):
            if child.opener != sender:
                raise Refused("talk")
            if child.ended:
                raise Refused("task_ended")
            return [(child, agent, sender)]
        if to == task.opener:
            return [(task.parent, to, f"{task.id.rpartition('/')[2]}/{sender}")]
        members = [member for member in self.config["groups"].get(to, ()) if member != sender]
        return [(task, member, sender) for member in members or [to]]

    def send(self, request):
        task, agent, kind = self.running_task(request), request.agent, request.kind
        if kind != gateway.KIND_TOOL_RESULT:
            self.require_unpaused(agent)
        asked = Counter(tokens=request.tokens, tool_calls=int(kind == gateway.KIND_TOOL_CALL))
        boxes, minute = [], task.minutes.get(agent)
        if kind == gateway.KIND_CHAT:
            asked["turns"], boxes = 1, self.addresses(task, agent, request.to)
            if not minute or minute.until <= self.now:
                minute = Thing(until=self.now + 60, sends=0)
            if minute.sends >= task.profile["max_sends_per_minute"]:
                raise Refused("rate_limit", retry_after=minute.until - self.now)
        boxes = [] if request.verdict_only else boxes
        if any(len(owner.mailboxes[name]) >= self.config["limits"]["mailbox_messages"] for owner, name, _ in boxes):
            raise Refused("mailbox_full")
        if obstacles := self.over_limit(task, asked):
            raise self.stopped(request, *self.choose(obstacles))
        self.require_room(task, asked)
        if (verdict := Reason.Name(self.reply.refusal.reason).removeprefix("REASON_").lower()) in LOOPS:
            raise self.stopped(request, task, Refused(verdict))
        self.spend(task, agent, "", asked)
        if asked["turns"]:
            minute.sends += 1
            task.minutes[agent] = minute
        assert len(self.reply.message_ids) == len(boxes), f"expected {len(boxes)} deliveries"
        for id, (owner, name, sender) in zip(self.reply.message_ids, boxes, strict=True):
            assert id not in self.messages, f"message id {id} is not new"
            self.messages[id] = self.post(owner, name, sender, request.text, id)
        return {"allowed": True, "tokens": request.tokens, "remaining": self.remaining(task)}

    def stopped(self, request, task, refused):
        named = self.reply.refusal.evidence.agents
        agents = [agent for name in named for agent in self.config["groups"].get(name, [name])]
        crosses_tasks = "/" in request.task + "".join(agents)
        self.suspend(task, refused.reason, None if crosses_tasks else list(dict.fromkeys(agents)))
        return refused

    def post(self, task, recipient, sender, text, id=None):
        task.sent[recipient] += 1
        fields = {"sender": sender, "recipient": recipient, "text": text, "sequence": task.sent[recipient]}
        message = Thing(task=task, agent=recipient, id=id, fields=fields, deliveries=0, state="queued")
        task.mailboxes[recipient].append(message)
        return message

    def shown_message(self, message):
        return {**message.fields, "deliveries": message.deliveries, **({"id": message.id} if message.id else {})}

    def queued(self, task, agent, sender=""):
        box = task.mailboxes[agent]
        return [message for message in box if message.state == "queued" and sender in ("", message.fields["sender"])]

    def receive(self, request):
        task = self.task(request)
        found = self.queued(task, request.agent, request.sender)[: request.max_messages or 100]
        if not found:
            self.unended_task(request)
            self.block()
        for message in found:
            message.state, message.deliveries = "delivered", message.deliveries + 1
            message.due = self.now + (request.ack_timeout_seconds or task.profile["ack_timeout"])
        if task.lineage[-1].ended:
            self.forfeit_pause(found)
        return {"messages": [self.shown_message(message) for message in found]}

    def forfeit_pause(self, messages):
        """A pause does not reach into the archive, so mail there gets none of its time back."""
        for message in messages:
            if message.due and message.agent in self.paused:
                message.due -= self.now - self.paused_since[message.agent]

    def expire_delivery(self, message):
        spent = message.deliveries >= message.task.profile["max_deliveries"]
        message.state, message.due = "dead" if spent else "queued", None

    def remove(self, message):
        if message.state != "acknowledged":
            message.state = "acknowledged"
            message.task.mailboxes[message.agent].remove(message)

    def acknowledge(self, request):
        self.task(request)
        for id in request.ids:
            self.remove(self.messages[id])

    def get_message_state(self, request):
        self.task(request)
        return {"state": gateway.MessageState.Value(f"MESSAGE_STATE_{self.messages[request.id].state.upper()}")}

    def dead(self, task):
        return [message for message in task.messages() if message.state == "dead"]

    def list_dead_letters(self, request):
        return {"messages": [self.shown_message(message) for message in self.dead(self.task(request))]}

    def resend_dead_letters(self, request):
        dead = self.dead(self.task(request))
        for message in dead:
            message.state, message.deliveries = "queued", 0
        return {"resent": len(dead)}

    def take_delta(self, request):
        task, agent = self.task(request), request.agent
        messages = self.queued(task, agent)
        for message in messages:
            message.deliveries += 1
            self.remove(message)
        newest = [versions[-1] for versions in self.boards[task.id].versions.values()]
        news = {entry.key: entry for entry in newest if entry.change > task.seen[agent] and entry.writer != agent}
        task.seen[agent] = self.changes
        changes = self.reply.changes
        assert [change.entry.version for change in changes] == sorted(change.entry.version for change in changes)
        # A deletion may go untold to an agent that never saw the key.
        told = [change.entry.key for change in changes]
        assert {key for key in news if news[key].value} <= set(told) <= news.keys(), f"expected changes to {list(news)}"
        return {
            "messages": [self.shown_message(message) for message in messages],
            "changes": [{"entry": self.shown(news[key])} for key in told],
        }
