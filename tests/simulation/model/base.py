"""The model's state, and the checks that every feature shares."""

from collections import Counter, defaultdict
from types import SimpleNamespace

from outrider.v1.common_pb2 import Reason


class Refused(Exception):
    def __init__(self, reason, **facts):
        self.reason = reason
        self.fields = {"reason": Reason.Value(f"REASON_{reason.upper()}"), **facts}


class Blocked(Exception):
    """The call waits."""


class Thing(SimpleNamespace):
    """A record with an identity, and perhaps a deadline."""

    due = None
    __eq__, __hash__ = object.__eq__, object.__hash__

    def postpone(self, seconds):
        self.due += seconds


class Task:
    def __init__(self, id, parent, opener, limits, profile):
        self.id, self.parent, self.opener, self.limits, self.profile = id, parent, opener, limits, profile
        self.lineage = [self, *(parent.lineage if parent else ())]
        self.descendants = []
        self.state, self.exports, self.resumes, self.escalation = "running", "", 0, None
        self.seconds_used, self.running_since = 0.0, None
        self.spent, self.lines = Counter(), defaultdict(Counter)
        self.mailboxes, self.sent, self.seen, self.minutes = defaultdict(list), Counter(), Counter(), {}
        self.stage, self.payload, self.steps, self.guidance, self.delay = "", None, [], "", None

    @property
    def ended(self):
        return self.state in ("done", "cancelled")

    @property
    def runs(self):
        return all(task.state == "running" for task in self.lineage)

    @property
    def due(self):
        if self.running_since is None or "time" not in self.limits:
            return None
        return self.running_since + self.limits["time"] - self.seconds_used

    def messages(self):
        return [message for _, box in sorted(self.mailboxes.items()) for message in box]


class Base:
    def __init__(self, config, wall):
        self.config, self.wall, self.now = config, wall, 0.0
        self.tasks, self.unended, self.trees, self.paused = {}, [], [], set()
        self.boards = defaultdict(lambda: Thing(versions={}, expiring={}, leases={}, changes=[]))
        self.holds, self.open_holds, self.hourly = {}, [], Counter()
        self.messages, self.queues, self.escalated = {}, defaultdict(list), []
        self.paused_since = {}
        self.breakers = defaultdict(lambda: Thing(tasks=set(), open_until=0))
        self.waiting, self.last_ids = [], Counter()
        # Changes to boards are counted, and each revision that the driver has seen is tied to that count.
        self.changes, self.changes_at, self.watch_floor = 0, {0: 0}, 0

    def new_id(self, series, given):
        assert given > self.last_ids[series], f"expected a new {series} above {self.last_ids[series]}, not {given}"
        self.last_ids[series] = given
        return given

    def block(self):
        if self.may_wait:
            raise Blocked

    def task(self, request):
        if not (task := self.find(request.task)):
            raise Refused("unknown_task")
        return task

    def find(self, id):
        """An archived tree catches up on its deadlines when a call names it."""
        if (root := self.tasks.get(id.partition("/")[0])) and root.ended:
            self.expire([root])
        return self.tasks.get(id)

    def unended_task(self, request):
        if (task := self.task(request)).ended:
            raise Refused("task_ended")
        return task

    def running_task(self, request):
        if not (task := self.unended_task(request)).runs:
            raise Refused("task_suspended")
        return task

    def require_unpaused(self, agent):
        if self.paused & {"", agent}:
            self.block()
            raise Refused("paused")

    def pause(self, request):
        if request.agent not in self.paused:
            self.paused_since[request.agent] = self.now
        self.paused.add(request.agent)

    def unpause(self, request):
        was_paused = request.agent in self.paused
        self.paused.discard(request.agent)
        return {"was_paused": was_paused}
