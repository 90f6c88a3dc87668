"""docs/budgets.md, on child tasks, and docs/on-call.md, on the archive"""

import json

from outrider.v1.tasks_pb2 import TaskState
from tests.simulation.model.base import Base, Refused, Task
from tests.simulation.model.budgets import REASONS


class Tasks(Base):
    def add_task(self, id, parent=None, opener="", profile_name="", given=()):
        profile = self.config["profiles"][profile_name] if profile_name else parent and parent.profile
        profile = profile or self.config["profiles"]["default"]
        inherits = parent and not profile_name
        limits = {} if inherits else {name: profile[f"max_{name}"] for name in REASONS if f"max_{name}" in profile}
        task = self.tasks[id] = Task(id, parent, opener, {**limits, **dict(given)}, profile)
        task.running_since, task.bounds_tree = self.now, not inherits
        self.unended.append(task)
        self.trees += [] if parent else [task]
        for ancestor in task.lineage[1:]:
            ancestor.descendants.append(task)
        return task

    def open_task(self, request):
        parent = self.task(request) if request.task else None
        id = f"{parent.id}/{request.name}" if parent else request.name
        if self.find(id):
            return {"id": id, "created": False}
        for depth, owner in enumerate(self.running_task(request).lineage if parent else (), 1):
            if owner.bounds_tree and depth > owner.profile["max_depth"]:
                raise Refused("depth_limit")
            if owner.bounds_tree and len(owner.descendants) >= owner.profile["max_descendants"]:
                raise Refused("descendant_limit")
        given = [(field.name, limit) for field, limit in request.limits.ListFields()]
        self.add_task(id, parent, request.agent, request.profile, given)
        for key, text in sorted(request.inputs_json.items()):
            self.write(self.boards[id], key, {"json": text}, self.reply.revision, "")
        return {"id": id, "created": True}

    def set_state(self, top, state):
        """Running time counts only while a task and all its ancestors run."""
        top.state = state
        for task in [top, *top.descendants]:
            if task.running_since is not None:
                task.seconds_used += self.now - task.running_since
            task.running_since = self.now if task.runs else None

    def end(self, top, state):
        for task in [top, *top.descendants]:
            if task.ended:
                continue
            self.set_state(task, state if task is top else "cancelled")
            self.unended.remove(task)
            self.close_escalation(task)
            task.delay = None
            if task.state == "done":
                self.keep_finished(task)
            for step in task.steps:  # a retry from another stage still takes their results
                self.move(step, "gone")
            self.boards[task.id].leases.clear()
            self.open_holds = [hold for hold in self.open_holds if hold.task is not task]
        if not top.parent:
            self.forfeit_pause(message for task in [top, *top.descendants] for message in task.messages())

    def finish_task(self, request):
        if (task := self.task(request)).state != "done" or request.exports_json not in ("", task.exports):
            self.end(self.unended_task(request), "done")
            task.exports = request.exports_json

    def cancel_task(self, request):
        if self.task(request).state != "cancelled":
            self.end(self.unended_task(request), "cancelled")

    def heartbeat(self, request):
        self.unended_task(request)

    def get_task(self, request):
        if not (task := self.task(request)).ended:
            self.block()
        status = {
            "id": task.id,
            "state": TaskState.Value(f"TASK_STATE_{task.state.upper()}"),
            "limits": {name: task.limits.get(name) for name in (*REASONS, "time")},
            "spent": {name: task.spent[name] for name in REASONS},
            "held": {name: self.held(task, name) for name in ("tokens", "cost_micros")},
            "remaining": self.remaining(task),
            "unconfirmed_tokens": task.spent["unconfirmed_tokens"],
            "overrun_tokens": task.spent["overrun_tokens"],
            "descendants": len(task.descendants),
            "stage": task.stage,
        }
        result = json.loads(task.exports) if task.exports else task.payload
        return {"status": status, "result_json": lambda text: json.loads(text or "null") == result}
