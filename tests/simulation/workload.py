"""Random requests. They draw on the model's state, so that most name something real, and some something stale."""

import json

AGENTS = ("ann", "bo", "cy")
KEYS = ("a", "b", "b/1", "b/2", "够")
WORDS = "apple bridge cloud drum engine forest garden harbour island jacket kettle lemon mirror needle".split()  # noqa: SIM905

WEIGHTS = {
    "put": 14,
    "delete": 2,
    "transact": 4,
    "get": 3,
    "list_entries": 1,
    "get_history": 1,
    "watch": 2,
    "acquire_lock": 4,
    "renew_lock": 1,
    "release_lock": 3,
    "break_lock": 0.5,
    "list_locks": 1,
    "open_task": 3,
    "finish_task": 0.3,
    "cancel_task": 0.2,
    "get_task": 5,
    "heartbeat": 0.3,
    "reserve": 7,
    "settle": 5,
    "renew_hold": 1,
    "release_hold": 1,
    "charge": 3,
    "raise_limits": 0.5,
    "get_cost": 1,
    "send": 12,
    "receive": 6,
    "acknowledge": 1.5,
    "get_message_state": 1,
    "take_delta": 1,
    "list_dead_letters": 1,
    "resend_dead_letters": 0.5,
    "pause": 0.3,
    "unpause": 1.5,
    "start_workflow": 1.2,
    "claim_steps": 6,
    "complete_step": 4,
    "fail_step": 2,
    "renew_step": 1.5,
    "retry_task": 0.3,
    "resolve": 2,
    "list_escalations": 2,
}


class Workload:
    def __init__(self, rng, model):
        self.rng, self.model, self.pick = rng, model, rng.choice
        # Each run favours some operations, and so reaches states that an even mix would not.
        self.weights = [weight * self.pick((0.3, 1, 1, 3)) for weight in WEIGHTS.values()]
        self.old_tokens, self.old_attempts = [1], [("nowhere", 1, 1)]

    def draw(self, among=None):
        while True:
            name = self.pick(among) if among else self.rng.choices(list(WEIGHTS), self.weights)[0]
            if (fields := getattr(self, name)()) is not None:
                return name, fields

    def chance(self, share):
        return self.rng.random() < share

    def seconds(self, most):
        return self.rng.randint(1, most * 64) / 64

    def task(self):
        model = self.model
        if model.unended and self.chance(0.88):
            return {"task": self.pick(model.unended[-6:]).id}
        return {"task": self.pick([*model.tasks, "nowhere"])}

    def caller(self):
        return {**self.task(), "agent": self.pick(AGENTS)}

    def at_board(self):
        return {"task": "", "agent": self.pick(AGENTS)} if self.chance(0.3) else self.caller()

    def at_key(self):
        return {**self.at_board(), "key": self.pick(KEYS)}

    get = get_history = break_lock = at_key
    list_locks = at_board
    heartbeat = take_delta = cancel_task = caller
    get_cost = list_dead_letters = resend_dead_letters = task

    def version(self, task, key):
        entry = self.model.current(self.model.boards[task], key)
        return (entry.version if entry else 0) + self.chance(0.1)

    def condition(self, task, key):
        return self.pick([{}, {"overwrite": True}, *[{"if_version": self.version(task, key)}] * 2])

    def value(self):
        value = {"json": json.dumps({"n": self.rng.randrange(99)})} if self.chance(0.7) else {"data": b"\0\xff"}
        return {**value, "ttl_seconds": self.seconds(20) if self.chance(0.2) else 0}

    def fences(self, task):
        leases = self.model.boards[task].leases.values()
        if self.chance(0.03):
            return [{"key": self.pick(KEYS), "token": self.pick(self.old_tokens)}]
        return [{"key": lease.key, "token": lease.token} for lease in leases if self.chance(0.5)]

    def delete(self):
        at = self.at_key()
        return {**at, **self.condition(at["task"], at["key"]), "fences": self.fences(at["task"])}

    def put(self):
        return {**self.delete(), **self.value()}

    def transact(self):
        at = self.at_board()
        writes = [
            {"key": key, **self.condition(at["task"], key), **({"delete": True} if self.chance(0.2) else self.value())}
            for key in self.rng.sample(KEYS, self.rng.randrange(4))
        ]
        checks = {key: self.version(at["task"], key) for key in self.rng.sample(KEYS, self.rng.randrange(3))}
        return {**at, "writes": writes, "checks": checks, "fences": self.fences(at["task"])}

    def list_entries(self):
        return {**self.at_board(), "prefix": self.pick(["", "b"]), "after_key": self.pick(["", "", "b/1"])}

    def watch(self):
        after = self.pick(list(self.model.changes_at)[-20:])
        return {**self.at_board(), "prefix": self.pick(["", "b/"]), "after_revision": after}

    def acquire_lock(self):
        return {**self.at_board(), "key": self.pick(KEYS[:2]), "ttl_seconds": self.pick([0, *[self.seconds(12)] * 4])}

    def renew_lock(self):
        at = {**self.at_board(), "key": self.pick(KEYS[:2])}
        if (lease := self.model.boards[at["task"]].leases.get(at["key"])) and self.chance(0.9):
            self.old_tokens.append(lease.token)
            return {**at, "token": lease.token}
        return {**at, "token": self.pick(self.old_tokens)} if self.chance(0.2) else None

    release_lock = renew_lock

    def root_name(self, kind):
        return f"{kind}{max(0, len(self.model.tasks) - self.pick([0, 0, 0, 1, 5]))}"

    def open_task(self):
        limits = {"tokens": self.pick([0, 400, 1500]), "turns": self.rng.randrange(9), "time": self.seconds(60)}
        fields = {
            "limits": {name: limit for name, limit in limits.items() if self.chance(0.2)},
            "profile": self.pick(["", "", "", "frugal"]),
            "inputs_json": {"a": "1"} if self.chance(0.3) else {},
        }
        if self.chance(0.7):
            return {**self.caller(), "name": self.pick("xy"), **fields}
        return {"name": self.root_name("task"), **fields}

    def finish_task(self):
        at = self.caller()
        return {**at, "exports_json": "" if at["task"].startswith("run") else self.pick(["", '{"hits": 3}'])}

    def get_task(self):
        return {**self.task(), "with_result": True}

    def usage(self):
        tokens, model = self.pick([0, 5, 30, 30, 120, 700]), self.pick(["", "", "small", "large"])
        split = {"input_tokens": tokens, "output_tokens": 7, "cached_tokens": tokens // 3}
        return {"model": model, **self.pick([*[{"tokens": tokens}] * 3, split, {**split, "tokens": tokens + 20}])}

    def charge(self):
        return {**self.caller(), **self.usage()}

    def reserve(self):
        return {**self.charge(), "ttl_seconds": self.pick([0, *[self.seconds(15)] * 3])}

    def renew_hold(self):
        holds = self.model.open_holds if self.chance(0.7) else list(self.model.holds.values())
        if not holds:
            return None
        hold = self.pick(holds)
        return {"task": hold.task.id, "agent": hold.agent, "hold": hold.id}

    release_hold = renew_hold

    def settle(self):
        return (hold := self.renew_hold()) and {**hold, **(self.usage() if self.chance(0.85) else {})}

    def more(self):
        return {"tokens": self.pick([0, 300, 900]), "turns": self.rng.randrange(6), "time": self.pick([0, 20])}

    def raise_limits(self):
        return {**self.task(), "add": self.more()}

    def send(self):
        at, kind = self.caller(), self.pick(["KIND_CHAT"] * 5 + ["KIND_TOOL_CALL", "KIND_TOOL_RESULT"])
        others = [agent for agent in AGENTS if agent != at["agent"]]
        to = self.pick([*others * 4, "everyone", "x/bo"]) if kind == "KIND_CHAT" else "search"
        text = "Please fix the failing login test." if self.chance(0.4) else " ".join(self.rng.sample(WORDS, 5))
        tokens = self.pick([0, 0, 10, 10, 200])
        return {**at, "to": to, "kind": kind, "text": text, "tokens": tokens, "verdict_only": self.chance(0.1)}

    def receive(self):
        options = {"max_messages": self.pick([0, 1]), "ack_timeout_seconds": self.pick([0, self.seconds(5)])}
        return {**self.caller(), "sender": self.pick(["", "", *AGENTS]), **options}

    def recent_message(self):
        return self.pick(list(self.model.messages.values())[-12:] or [None])

    def acknowledge(self):
        message = self.recent_message()
        return message and {"task": message.task.id, "agent": message.agent, "ids": [message.id]}

    def get_message_state(self):
        message = self.recent_message()
        return message and {"task": message.task.id, "agent": "ann", "id": message.id}

    def pause(self):
        return {"agent": self.pick(["", *AGENTS])}

    def unpause(self):
        return {"agent": self.pick(sorted(self.model.paused) or ["", "ann"])}

    def start_workflow(self):
        payload = {"n": self.rng.randrange(11), "items": list(range(self.rng.randrange(5)))}
        return {"id": self.root_name("run"), "payload_json": json.dumps(payload)}

    def claim_steps(self):
        return {"agent": self.pick(AGENTS), "max_steps": self.pick([0, 3])}

    def renew_step(self):
        leased = [step for task in self.model.unended for step in task.steps if step.state == "leased"]
        if leased and self.chance(0.9):
            step = self.pick(leased)
            self.old_attempts.append(attempt := (step.task.id, step.id, step.token))
        elif self.chance(0.2):
            attempt = self.pick(self.old_attempts[-5:])
        else:
            return None
        return dict(zip(("task", "step", "token"), attempt, strict=True))

    def complete_step(self):
        result = json.dumps({self.pick("aabn"): self.rng.randrange(6)})
        return (attempt := self.renew_step()) and {**attempt, "result_json": result}

    def fail_step(self):
        return (attempt := self.renew_step()) and {**attempt, "error": "boom", "hand_back": self.chance(0.2)}

    def retry_task(self):
        # A pause does not reach into the archive, so only live tasks are retried during one.
        runs = [task.id for task in self.model.tasks.values() if task.stage and not (task.ended and self.model.paused)]
        return {"task": self.pick(runs), "from_stage": self.pick(["", "NEW"])} if runs else None

    def list_escalations(self):
        return self.pick([{"agent": ""}, {"agent": "judge"}, {"approvals": True}, {"approvals": True}])

    def resolve(self):
        if not self.model.escalated or self.chance(0.05):
            return {**self.task(), "action": "ACTION_CANCEL"} if self.chance(0.2) else None
        escalation = self.pick(self.model.escalated)
        task, action = escalation.task, self.pick(["RESUME"] * 6 + ["REROUTE", "FINISH", "CANCEL", "PASS_ON"])
        fields = {"task": task.id, "agent": self.pick(["", "", "judge"]), "action": f"ACTION_{action}"}
        if self.chance(0.7 if escalation.choices else 0.03):
            choice = {
                "to": self.pick([*escalation.choices, "COOLING", "NEW"]),
                "escalation": getattr(escalation, "id", 0),
            }
            return {**fields, "action": "ACTION_CHOOSE", **choice}
        if escalation.choices:
            return {**fields, "to": "DONE"}
        if action == "REROUTE":
            return {**fields, "to": self.pick(["NEW", "DONE"])} if task.stage else None
        if action == "RESUME":
            fields |= {"add": self.more(), "guidance": "" if escalation.agents is None else self.pick(["", "Ship it."])}
            unfinished = [index for index, step in enumerate(task.steps) if step.state != "done"]
            if unfinished and task.rule.keys() & {"parallel", "for_each"} and self.chance(0.4):
                item = self.pick(["", str(100 + self.rng.randrange(999))]) if "for_each" in task.rule else ""
                fields["mends"] = [{"index": self.pick(unfinished), "item_json": item}]
            elif task.stage and self.chance(0.6):
                fields["payload_json"] = self.pick(['{"n": 2, "a": 4}', '{"items": [2, 7, 0]}'])
        return fields
