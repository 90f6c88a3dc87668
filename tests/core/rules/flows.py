"""A harness that plays the workers of a workflow."""

import json

from outrider_core.rules.shared.outcomes import reason_name
from outrider_core.rules.tasks.status import STATES
from outrider_server.config import load
from tests.core.harness import Harness


def reason(response):
    return reason_name(response.refusal.reason) if response.HasField("refusal") else None


class Flow(Harness):
    def __init__(self, folder, config):
        (path := folder / "outrider.yaml").write_text(config, encoding="utf-8")
        super().__init__(load(path))

    def start(self, id="doc", **payload):
        assert not reason(self.start_workflow(id=id, payload_json=json.dumps(payload)))

    def claim(self, agent, handle="one", most=100, **fields):
        return list(self.claim_steps(agent=agent, handle=handle, max_steps=most, **fields).steps)

    def done(self, step, result=None, stage=""):
        text = "" if result is None else json.dumps(result)
        return reason(self.complete_step(**_attempt(step), result_json=text, stage=stage))

    def fail(self, step, **fields):
        return reason(self.fail_step(**_attempt(step), **{"error": "boom", **fields}))

    def renew(self, step):
        return reason(self.renew_step(**_attempt(step)))

    def do(self, agent, result=None, stage=""):
        (step,) = self.claim(agent)
        assert self.done(step, result, stage) is None
        return step

    def where(self, task="doc"):
        status = self.get_task(task=task).status
        return next(name for name, number in STATES.items() if number == status.state), status.stage

    def payload(self, task="doc"):
        return json.loads(self.get_task(task=task, with_result=True).result_json)

    def notes(self, kind, task="doc"):
        return [entry for entry in self.get_trace(task=task).entries if entry.kind == kind]

    def stopped_for(self):
        return [reason_name(found.cause.reason) for found in self.list_escalations().escalations]

    def decide(self, action="RESUME", task="doc", **fields):
        return reason(self.resolve(task=task, action=f"ACTION_{action}", **fields))

    def recover(self, how):
        self.space = getattr(self, how)()


def _attempt(step):
    return {"task": step.task, "step": step.id, "token": step.token}
