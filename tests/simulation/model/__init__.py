"""What the manual and the contract say a space does, in plain Python that shares no code with the core.

Each operation is a method that takes the request and returns the fields expected of the reply, or raises `Refused`
or `Blocked`. It is shown the real reply for two things only: ids, which it checks are new, and the verdicts of the loop
detectors, which have their own tests.
"""

from tests.simulation.model.base import Blocked, Refused
from tests.simulation.model.boards import Boards
from tests.simulation.model.budgets import Budgets
from tests.simulation.model.escalations import Escalations
from tests.simulation.model.mail import Mail
from tests.simulation.model.tasks import Tasks
from tests.simulation.model.workflows import Workflows

__all__ = ["Blocked", "Model", "Refused"]


class Model(Boards, Budgets, Mail, Tasks, Workflows, Escalations):
    def expect(self, name, request, reply, may_wait=False):
        self.reply, self.may_wait = reply, may_wait
        try:
            return {"refusal": None, **(getattr(self, name)(request) or {})}
        except Refused as refused:
            return {"refusal": refused.fields}

    def advance(self, seconds):
        self.wall += seconds
        if "" in self.paused:
            seconds = 0  # what was due already still happens
        self.now += seconds
        self.trees = [root for root in self.trees if not root.ended]
        if self.paused:
            for thing, _ in self.timed(self.trees):
                if getattr(thing, "agent", None) in self.paused:
                    thing.postpone(seconds)
        self.expire(self.trees)

    def expire(self, roots):
        while due := [
            (thing, expire)
            for thing, expire in self.timed(roots)
            if thing.due <= self.now and getattr(thing, "agent", None) not in self.paused - {""}
        ]:
            thing, expire = min(due, key=lambda pair: pair[0].due)
            expire(thing)

    def timed(self, roots):
        """Everything that has a deadline, with what happens then."""
        tasks = sorted((task for root in roots for task in (root, *root.descendants)), key=lambda task: task.id)
        found = [(hold, self.expire_hold) for hold in self.open_holds]
        for board in [self.boards[""], *(self.boards[task.id] for task in tasks)]:
            if board.expiring or board.leases:
                found += [(entry, self.expire_entry) for _, entry in sorted(board.expiring.items())]
                found += [(lease, self.expire_lease) for lease in board.leases.values()]
        for task in tasks:
            found += [(message, self.expire_delivery) for message in task.messages() if message.due]
            found += [(step, self.expire_step) for step in task.steps if step.due]
            if task.due:
                found.append((task, self.run_out_of_time))
            if task.escalation and task.escalation.due:
                found.append((task.escalation, self.miss_deadline if task.escalation.choices else self.pass_down))
            if task.delay:
                found.append((task.delay, self.end_delay))
        return found
