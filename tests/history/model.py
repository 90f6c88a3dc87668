"""What a space must answer, in plain Python, sharing no code with the core.

Each method takes a request and its reply. It returns the refusal that was due, or else checks the reply and applies
the call. Ids and tokens are the sidecar's to choose, so they are read from replies and only checked for being fresh.
No timer is modelled: the workload's leases outlast any run, and it breaks them instead.
"""

import json
from collections import defaultdict, deque
from dataclasses import dataclass, field

STAGES = ("DRAFT", "REVIEW", "DONE")


class Violation(AssertionError):
    pass


def expect(what, found, due):
    if found != due:
        raise Violation(f"{what} is {found!r}, but should be {due!r}")


@dataclass
class Budget:
    limit: int
    spent: int = 0
    holds: dict = field(default_factory=dict)

    def objection(self, tokens):
        if self.spent + tokens > self.limit:
            return "TOKEN_LIMIT"
        return "HELD" if self.spent + sum(self.holds.values()) + tokens > self.limit else None


@dataclass
class Run:
    payload: dict
    stage: int = 0
    token: int | None = None


class Model:
    def __init__(self):
        self.entries, self.locks, self.budgets, self.runs = {}, {}, {}, {}
        self.queued, self.delivered = defaultdict(deque), set()
        self.unclaimed = set()
        self.last_token = 0

    def _fresh(self, token):
        expect(f"whether token {token} is above {self.last_token}", token > self.last_token, True)
        self.last_token = token
        return token

    # The board

    def _entry(self, key):
        return self.entries.get(key, (0, ""))

    def _objection(self, keys, fences, versions):
        if any(self.locks.get(fence.key) != fence.token for fence in fences):
            return "LOCK_LOST"
        if any(key in self.locks and key not in {fence.key for fence in fences} for key in keys):
            return "LOCKED"
        return "CONFLICT" if any(self._entry(key)[0] != version for key, version in versions.items()) else None

    def _write(self, writes, reply):
        expect("the version written", reply.version, reply.revision)
        self.entries.update({write.key: (reply.version, write.json) for write in writes})

    def get(self, request, reply):
        expect("the entry", (reply.entry.version, reply.entry.json), self._entry(request.key))

    def list_entries(self, _, reply):
        expect("the board", {entry.key: (entry.version, entry.json) for entry in reply.entries}, self.entries)

    def put(self, request, reply):
        versions = {} if request.overwrite else {request.key: request.if_version}
        return self._objection([request.key], request.fences, versions) or self._write([request], reply)

    def transact(self, request, reply):
        objection = self._objection([write.key for write in request.writes], request.fences, request.checks)
        return objection or self._write(request.writes, reply)

    def delete(self, request, reply):
        if objection := self._objection([request.key], request.fences, {request.key: request.if_version}):
            return objection
        return expect("whether it was there", reply.deleted, bool(self.entries.pop(request.key, None)))

    # Locks

    def acquire_lock(self, request, reply):
        if request.key in self.locks:
            return "LOCKED"
        self.locks[request.key] = self._fresh(reply.token)
        return None

    def release_lock(self, request, _):
        if self.locks.get(request.key) != request.token:
            return "LOCK_LOST"
        del self.locks[request.key]
        return None

    def break_lock(self, request, reply):
        expect("the token broken", reply.broken.token, self.locks.pop(request.key, 0))

    # Spending

    def open_task(self, request, reply):
        expect("whether it is new", reply.created, request.name not in self.budgets)
        self.budgets.setdefault(request.name, Budget(request.limits.tokens))

    def charge(self, request, _):
        budget = self.budgets[request.task]
        if not (objection := budget.objection(request.tokens)):
            budget.spent += request.tokens
        return objection

    def reserve(self, request, reply):
        budget = self.budgets[request.task]
        if not (objection := budget.objection(request.tokens)):
            budget.holds[self._fresh(reply.hold)] = request.tokens
        return objection

    def settle(self, request, _):
        budget = self.budgets[request.task]
        if budget.holds.pop(request.hold, None) is None:
            return "HOLD_ENDED"
        budget.spent += request.tokens
        return None

    def raise_limits(self, request, _):
        self.budgets[request.task].limit += request.add.tokens

    def get_task(self, request, reply):
        status = reply.status
        if run := self.runs.get(request.task):
            expect("the run", (status.stage, json.loads(reply.result_json or "{}")), (STAGES[run.stage], run.payload))
        else:
            budget = self.budgets[request.task]
            found = (status.limits.tokens, status.spent.tokens, status.held.tokens)
            expect("(limit, spent, held)", found, (budget.limit, budget.spent, sum(budget.holds.values())))

    # Messages

    def send(self, request, reply):
        expect("the number of mailboxes reached", len(reply.message_ids), 1)
        self.budgets[request.task].spent += request.tokens
        self.queued[request.to].append((reply.message_ids[0], request.text))

    def receive(self, request, reply):
        queue = self.queued[request.agent]
        due = [queue.popleft() for _ in range(min(request.max_messages, len(queue)))]
        expect("the mail", [(message.id, message.text) for message in reply.messages], due)
        self.delivered.update(message.id for message in reply.messages)

    def acknowledge(self, request, _):
        self.delivered.difference_update(request.ids)

    def get_message_state(self, request, reply):
        is_queued = any(request.id == queued for queue in self.queued.values() for queued, _ in queue)
        due = "QUEUED" if is_queued else "DELIVERED" if request.id in self.delivered else "ACKNOWLEDGED"
        states = reply.DESCRIPTOR.fields_by_name["state"].enum_type.values_by_number
        expect("the message's state", states[reply.state].name, f"MESSAGE_STATE_{due}")

    # Workflows

    def start_workflow(self, request, reply):
        expect("whether it is new", reply.created, request.id not in self.runs)
        self.runs[request.id] = Run({})
        self.unclaimed.add(request.id)

    def claim_steps(self, _, reply):
        expect("the number of steps", len(reply.steps), min(len(self.unclaimed), 1))
        for step in reply.steps:
            expect(f"whether {step.task} has a step to claim", step.task in self.unclaimed, True)
            run = self.runs[step.task]
            expect("the step", (step.stage, json.loads(step.payload_json)), (STAGES[run.stage], run.payload))
            self.unclaimed.remove(step.task)
            run.token = self._fresh(step.token)

    def fail_step(self, request, _):
        if (run := self.runs[request.task]).token != request.token:
            return "STALE_STEP"
        run.token = None
        self.unclaimed.add(request.task)
        return None

    def complete_step(self, request, _):
        if (run := self.runs[request.task]).token != request.token:
            return "STALE_STEP"
        run.payload, run.stage, run.token = run.payload | json.loads(request.result_json), run.stage + 1, None
        if STAGES[run.stage] != "DONE":
            self.unclaimed.add(request.task)
        return None
