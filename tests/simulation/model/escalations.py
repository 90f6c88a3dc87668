"""docs/loops.md, on escalation"""

import json

from outrider.v1 import escalations_pb2 as escalations
from tests.simulation.model.base import Base, Refused, Thing


class Escalations(Base):
    def suspend(self, task, reason, agents=()):
        """`agents` are those whom guidance goes to, or None where the model cannot tell."""
        self.set_state(task, "suspended")
        task.escalation = Thing(task=task, reason=reason, agents=agents, link=-1, choices=())
        self.escalated.append(task.escalation)
        self.pass_down(task.escalation)
        self.park_steps(task)

    def ask(self, task, rule):
        self.set_state(task, "suspended")
        task.escalation = Thing(task=task, reason="approval", arbiter="", choices=rule["next"], rule=rule)
        task.escalation.due = self.now + rule["deadline"]
        self.escalated.append(task.escalation)

    def miss_deadline(self, approval):
        if "default" in approval.rule:
            self.take_choice(approval.task, approval.rule["default"])
        else:
            self.end(approval.task, "cancelled")

    def take_choice(self, task, stage):
        self.close_escalation(task)
        self.set_state(task, "running")
        self.enter(task, stage)

    def answer(self, task, request):
        if request.agent and task.escalation.choices:
            raise Refused("not_assigned")
        if not (task.escalation.choices and request.action == escalations.ACTION_CHOOSE and request.escalation):
            raise Refused("approval")
        if request.to not in task.escalation.choices:
            raise Refused("wrong_stage")
        task.guidance = request.guidance
        self.take_choice(task, request.to)

    def run_out_of_time(self, task):
        self.suspend(task, "time_limit", None)

    def pass_down(self, escalation):
        settings, task = self.config["escalation"], escalation.task
        escalation.link += 1
        escalation.arbiter, escalation.due = "", None
        if escalation.link < len(settings["chain"]):
            link = settings["chain"][escalation.link]
            escalation.arbiter, escalation.due = link.get("arbiter", ""), self.now + link["timeout"]
        elif settings["default"] in ("cancel", "finish"):
            self.end(task, "done" if settings["default"] == "finish" else "cancelled")
        elif settings["default"] == "resume" and not self.bar_to_resuming(task, 0):
            self.resume(task, "", "")

    def close_escalation(self, task):
        if task.escalation:
            self.escalated.remove(task.escalation)
        task.escalation = None

    def bar_to_resuming(self, task, more_seconds):
        if task.resumes >= self.config["escalation"]["max_resumes"]:
            return Refused("resume_limit")
        if "time" in task.limits and task.seconds_used >= task.limits["time"] + more_seconds:
            return Refused("time_limit")
        return None

    def resume(self, task, guidance, stage):
        escalation = task.escalation
        task.resumes += 1
        self.close_escalation(task)
        self.set_state(task, "running")
        for agent in escalation.agents if guidance else ():
            self.post(task, agent, "outrider", guidance)
        if task.stage:
            self.resume_run(task, escalation.reason, guidance, stage)

    def resolve(self, request):
        task, action, chain = self.task(request), request.action, self.config["escalation"]["chain"]
        if not (escalation := task.escalation) or request.escalation not in (0, getattr(escalation, "id", None)):
            raise Refused("not_found")
        if escalation.choices or action == escalations.ACTION_CHOOSE:
            self.answer(task, request)
            return
        if request.agent and request.agent != escalation.arbiter:
            raise Refused("not_assigned")
        if action == escalations.ACTION_PASS_ON:
            if escalation.link + 1 < len(chain):
                self.pass_down(escalation)
            escalation.arbiter = escalation.arbiter if escalation.link + 1 < len(chain) else ""
        elif action in (escalations.ACTION_FINISH, escalations.ACTION_CANCEL):
            self.end(task, "done" if action == escalations.ACTION_FINISH else "cancelled")
        else:
            bars = [self.bar_to_resuming(task, request.add.time)]
            if request.agent and request.add.tokens > chain[escalation.link]["allowance"]["tokens"]:
                bars.append(Refused("allowance"))
            if bars := [bar for bar in bars if bar]:
                raise next((bar for bar in bars if bar.fields["reason"] == self.reply.refusal.reason), bars[0])
            self.add_to_limits(task, request.add)
            stage = request.to if request.action == escalations.ACTION_REROUTE else ""
            if stage not in ("", task.stage):
                self.keep_finished(task)
            self.mend(task, request.mends)
            if request.payload_json:
                items = task.payload["items"]
                task.payload |= json.loads(request.payload_json)
                if task.steps and "for_each" in task.rule and task.payload["items"] != items:
                    self.follow_items(task)
            self.resume(task, request.guidance, stage)

    def list_escalations(self, request):
        found = [escalation for escalation in self.escalated if request.agent in ("", escalation.arbiter)]
        found = [escalation for escalation in found if bool(escalation.choices) == request.approvals]
        if not found:
            self.block()
        for escalation, listed in zip(found, self.reply.escalations, strict=False):
            escalation.id = listed.id
        return {"escalations": [self.shown_escalation(escalation) for escalation in found]}

    def shown_escalation(self, escalation):
        return {
            "task": escalation.task.id,
            "cause": Refused(escalation.reason).fields,
            "arbiter": escalation.arbiter,
            "choices": list(escalation.choices),
            "expires_in": escalation.due and escalation.due - self.now,
            "resumes_left": self.config["escalation"]["max_resumes"] - escalation.task.resumes,
        }
