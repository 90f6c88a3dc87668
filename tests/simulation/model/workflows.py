"""docs/workflows.md"""

import json
from collections import Counter
from types import SimpleNamespace

from tests.simulation.model.base import Base, Refused, Thing


class Step(Thing):
    def postpone(self, seconds):
        self.due += seconds
        self.must_end += seconds


def new_step(task, agent, item):
    return Step(task=task, target=agent, agent=agent, item=item, state="waiting", id=0, result=None)


def needed(task):
    join = task.rule.get("join", "all")
    return min({"all": len(task.steps), "first": 1}.get(join, join), len(task.steps))


class Workflows(Base):
    @property
    def workflow(self):
        return self.config["workflows"]["default"]

    def start_workflow(self, request):
        if self.find(request.id):
            return {"id": request.id, "created": False}
        task = self.add_task(request.id)
        task.payload = json.loads(request.payload_json)
        self.start_run(task, self.workflow["start"])
        return {"id": request.id, "created": True}

    def start_run(self, task, stage):
        task.visits, task.taken, task.grants = Counter(), 0, 1
        self.enter(task, stage)

    def enter(self, task, stage):
        self.clear_steps(task)
        task.stage, task.delay = stage, None
        task.visits[stage] += 1
        self.route(task)

    def route(self, task):
        limits = self.workflow["limits"]
        if task.state != "running":
            return None
        if task.stage == "DONE":
            return self.end(task, "done")
        if task.visits[task.stage] > limits["visits"] * task.grants:
            return self.suspend(task, "visit_limit")
        context = {"ctx": SimpleNamespace(payload=task.payload)}
        try:
            rules = self.workflow["stages"][task.stage]
            rule = next((rule for rule in rules if eval(rule.get("condition", "True"), context)), None)
        except KeyError:
            return self.suspend(task, "condition_failed")
        if rule is None or "escalate" in rule:
            return self.suspend(task, "rule_escalated" if rule else "no_rule_matched")
        if "delay" in rule:
            task.delay = Thing(task=task, stage=rule["goto"], due=self.now + rule["delay"])
            return None
        if "approval" in rule:
            return self.ask(task, rule)
        if "goto" in rule:
            return self.enter(task, rule["goto"])
        if "for_each" in rule:
            branches = [(rule["target"], json.dumps(item)) for item in eval(rule["for_each"], context)]
        else:
            branches = [(agent, "") for agent in rule.get("parallel") or [rule["target"]]]
        if task.taken >= limits["steps"] * task.grants:
            return self.suspend(task, "step_limit")
        task.taken, task.rule = task.taken + 1, rule
        task.steps = [new_step(task, agent, item) for agent, item in branches]
        task.older = {*self.open_holds, *self.boards[task.id].leases.values(), *task.descendants}
        return self.go_on(task)

    def end_delay(self, delay):
        self.enter(delay.task, delay.stage)

    def go_on(self, task, room=None):
        """Merges the branches' results if enough are done, or else lets out those whose turn has come."""
        rule, steps = task.rule, task.steps
        done = [step for step in steps if step.state == "done"]
        if len(done) < needed(task):
            out = sum(step.state not in ("waiting", "done") for step in steps)
            room = max(rule.get("max_parallel", 16) - out, 0) if room is None else room
            for step in [step for step in steps if step.state == "waiting"][:room]:
                self.begin(step)
            return None
        keys = [] if "into" in rule else [key for step in done for key in step.result or ()]
        if clashes := [key for key in keys if keys.count(key) > 1]:
            writers = [step for step in done if clashes[0] in (step.result or ())]
            for step in writers:
                self.move(step, "failed")
            return (
                self.suspend(task, "merge_conflict", [it.agent for it in writers]) if task.state == "running" else None
            )
        self.merge(task, [step.result if step in done else None for step in steps])
        self.call_off(task, {name for step in steps if step not in done for name in (step.target, step.agent)})
        return self.enter(task, rule["next"])

    def merge(self, task, results):
        if "into" in task.rule:
            task.payload[task.rule["into"]] = results
        else:
            for result in reversed(results):
                task.payload |= result or {}

    def keep_finished(self, task):
        if any(results := [step.result for step in task.steps]):
            self.merge(task, results)
        self.clear_steps(task)

    def call_off(self, task, agents):
        children = [it for it in task.descendants if it.parent is task and it.opener in agents and it not in task.older]
        for hold in list(self.open_holds):
            is_theirs = hold.task is task and hold.agent in agents and hold not in task.older
            if is_theirs or any(child in hold.task.lineage for child in children):
                self.expire_hold(hold)
        for lease in list(self.boards[task.id].leases.values()):
            if lease.agent in agents and lease not in task.older:
                self.expire_lease(lease)
        for child in children:
            self.end(child, "cancelled")

    def mend(self, task, mends):
        for mend in mends:
            step = task.steps[mend.index]
            self.move(step, "failed" if mend.item_json else "done")
            step.agent, step.item, step.result = step.target, mend.item_json or step.item, None

    def follow_items(self, task):
        """After the payload's list has changed."""
        done = {step.item: step for step in task.steps if step.state == "done"}
        self.clear_steps(task)
        task.steps = [done.get(item) or new_step(task, "cy", item) for item in map(json.dumps, task.payload["items"])]
        for step in done.values():
            step.state = "done"
        task.older = {*self.open_holds, *self.boards[task.id].leases.values(), *task.descendants}

    def begin(self, step):
        step.agent, step.fallbacks, step.attempt = step.target, list(step.task.rule.get("fallback", ())), 0
        step.result = None
        self.move(step, "queued")

    def move(self, step, state, seconds=None):
        if step.state == "queued":
            self.queues[step.queue].remove(step)
        if state in ("queued", "backoff") and step.task.state != "running":
            state, seconds = "parked", None
        if state == "queued":
            while step.fallbacks and self.breakers[step.agent].open_until > self.now:
                step.agent, step.attempt = step.fallbacks.pop(0), 0
            step.queue, seconds = step.agent, step.task.rule["queue_timeout"]
            self.queues[step.agent].append(step)
        step.state, step.due, step.must_end = state, seconds and self.now + seconds, 0

    def clear_steps(self, task):
        for step in task.steps:
            self.move(step, "gone")
        task.steps = []

    def park_steps(self, task):
        for step in task.steps:
            if step.state in ("queued", "backoff"):
                self.move(step, "parked")

    def resume_run(self, task, reason, guidance, stage):
        task.guidance = guidance
        task.grants += reason in ("step_limit", "visit_limit")
        if stage:
            return self.enter(task, stage)
        if task.delay:
            return None
        for step in task.steps if task.steps and sum(it.state == "done" for it in task.steps) < needed(task) else ():
            if step.state == "failed":
                self.begin(step)
            elif step.state == "parked":
                self.move(step, "queued")
        return self.go_on(task) if task.steps else self.route(task)

    def claim_steps(self, request):
        self.require_unpaused(request.agent)
        if not (steps := self.queues[request.agent][: request.max_steps or 1]):
            self.block()
        assert len(self.reply.steps) == len(steps), f"expected steps of {[step.task.id for step in steps]}"
        expected = []
        for step, given in zip(steps, self.reply.steps, strict=True):
            task, rule = step.task, step.task.rule
            self.move(step, "leased", rule["lease"])
            step.id, step.attempt, step.must_end = step.id or given.id, step.attempt + 1, self.now + rule["timeout"]
            step.token = self.new_id(f"token of {task.id} step {step.id}", given.token)
            known = {"task": task.id, "id": step.id, "attempt": step.attempt, "stage": task.stage}
            same_payload = lambda text, payload=dict(task.payload): json.loads(text) == payload  # noqa: E731
            expected.append({**known, "item_json": step.item, "guidance": task.guidance, "payload_json": same_payload})
        return {"steps": expected}

    def leased(self, request):
        for step in self.task(request).steps:
            if step.state == "leased" and (step.id, step.token) == (request.step, request.token):
                return step
        raise Refused("stale_step")

    def renew_step(self, request):
        step = self.leased(request)
        step.due = min(self.now + step.task.rule["lease"], step.must_end)

    def complete_step(self, request):
        step = self.leased(request)
        step.result = json.loads(request.result_json)
        self.breakers.pop(step.agent, None)
        self.move(step, "done")
        self.go_on(step.task, 1)

    def fail_step(self, request):
        step = self.leased(request)
        if request.hand_back:
            step.attempt -= 1
            self.move(step, "queued")
        else:
            self.expire_step(step)

    def count_failure(self, step):
        if 0 < self.breakers[step.agent].open_until <= self.now:
            del self.breakers[step.agent]
        breaker, settings = self.breakers[step.agent], self.config["breaker"]
        breaker.tasks.add(step.task)
        if len(breaker.tasks) >= settings["failures"] and not breaker.open_until:
            breaker.open_until = self.now + settings["cooldown"]
            for queued in [other for other in self.queues[step.agent] if other.fallbacks]:
                self.move(queued, "queued")

    def expire_step(self, step):
        task, rule = step.task, step.task.rule
        if step.state == "leased":
            self.count_failure(step)
        if step.state == "backoff":
            self.move(step, "queued")
        elif step.state == "leased" and step.attempt < rule["attempts"]:
            self.move(step, "backoff", rule["backoff"] * 2 ** (step.attempt - 1))
        elif step.fallbacks:
            step.agent, step.attempt = step.fallbacks.pop(0), 0
            self.move(step, "queued")
        else:
            self.move(step, "failed")
            if "join" in rule and sum(other.state != "failed" for other in task.steps) >= needed(task):
                self.go_on(task, 1)
            elif task.state == "running":
                self.suspend(task, "step_failed", [step.agent])

    def retry_task(self, request):
        if not (task := self.task(request)).stage:
            raise Refused("not_found")
        if (request.from_stage or task.stage) == "DONE":
            raise Refused("task_ended")
        if task.ended:
            self.unended.append(task)
            self.trees += [] if task in self.trees else [task]
        self.close_escalation(task)
        self.set_state(task, "running")
        task.exports = task.guidance = ""
        if request.from_stage not in ("", task.stage):
            self.keep_finished(task)
        self.start_run(task, request.from_stage or task.stage)
