"""What the callers do. They crowd onto a few keys, budgets and queues, so that any slip shows in another's reply."""

import json

LONG = 86_400  # no lease may lapse during a run
KEYS = ("a", "b", "c", "d")
LOCKED_KEYS = ("x", "y")
INBOXES = ("north", "south")
CONFIG = """
shadow: [repeat, cycle, near_repeat, ping_pong, polite_echo]
limits: {retry_window: 24h}
stages:
  DRAFT: [{target: worker, next: REVIEW, lease: 24h, timeout: 24h, queue_timeout: 24h}]
  REVIEW: [{target: worker, next: DONE, lease: 24h, timeout: 24h, queue_timeout: 24h}]
"""


async def prepare(caller):
    await caller.alone("open_task", name="chat", limits={"tokens": 10**12, "turns": 10**9})
    await caller.alone("open_task", name="tight", limits={"tokens": 200})


async def audit(caller, started):
    """Reads back all that was done, and takes whatever is still queued."""
    while (await caller.alone("claim_steps", agent="worker")).steps:
        pass
    for inbox in INBOXES:
        while (await caller.alone("receive", **_receiving(inbox, 100))).messages:
            pass
    await caller.alone("list_entries")
    tasks = ["chat", "tight", *started]
    for start in range(0, len(tasks), 50):
        await caller.together([("get_task", {"task": task, "with_result": True}) for task in tasks[start : start + 50]])


def _receiving(inbox, most):
    return {"task": "chat", "agent": inbox, "max_messages": most, "ack_timeout_seconds": LONG}


class Agent:
    def __init__(self, caller, random):
        self._caller, self._random = caller, random

    async def work(self, until):
        jobs = (self.write, self.swap, self.write_under_lock, self.spend, self.talk, self.take_steps, self.burst)
        while not until.is_set():
            await self._random.choice(jobs)()

    async def _call(self, name, **fields):
        if self._chance(0.5):
            return await self._caller.alone(name, **fields)
        return (await self._caller.together([(name, fields)]))[0]

    def _chance(self, share):
        return self._random.random() < share

    def _unique(self):
        return self._random.randbytes(8).hex()

    def _value(self):
        return json.dumps(self._unique())

    async def write(self):
        key = self._random.choice(KEYS + LOCKED_KEYS)
        version = (await self._call("get", key=key)).entry.version
        if self._chance(0.15):
            await self._call("delete", key=key, if_version=version)
        else:
            await self._call("put", key=key, json=self._value(), if_version=version)

    async def swap(self):
        keys = self._random.sample(KEYS, 2)
        read = await self._caller.together([("get", {"key": key}) for key in keys])
        checks = {key: reply.entry.version for key, reply in zip(keys, read, strict=True)}
        await self._call("transact", checks=checks, writes=[{"key": key, "json": self._value()} for key in keys])

    async def write_under_lock(self):
        key = self._random.choice(LOCKED_KEYS)
        if token := (await self._call("acquire_lock", key=key, ttl_seconds=LONG)).token:
            for _ in range(2):
                await self._call(
                    "put", key=key, json=self._value(), overwrite=True, fences=[{"key": key, "token": token}]
                )
            await self._call("release_lock", key=key, token=token)
        elif self._chance(0.7):
            await self._call("break_lock", key=key)

    async def spend(self):
        tokens = self._random.randint(1, 100)
        await self._caller.alone("charge", task="chat", tokens=tokens, request_id=self._unique())
        if hold := (await self._call("reserve", task="tight", tokens=tokens, ttl_seconds=LONG)).hold:
            for _ in range(1 + self._chance(0.2)):
                await self._call("settle", task="tight", hold=hold, tokens=self._random.randint(1, tokens))
        else:
            await self._call("raise_limits", task="tight", add={"tokens": 60})
        await self._call("get_task", task=self._random.choice(("chat", "tight")))

    async def talk(self):
        inbox, me = self._random.choice(INBOXES), self._caller.name
        sent = await self._call("send", task="chat", agent=me, to=inbox, text=self._unique(), tokens=3)
        receiving = _receiving(self._random.choice(INBOXES), 2)
        if self._chance(0.3):
            received = await self._caller.alone("receive", **receiving, wait_seconds=0.02)
        else:
            received = await self._call("receive", **receiving)
        if ids := [message.id for message in received.messages]:
            await self._call("acknowledge", task="chat", agent=receiving["agent"], ids=ids)
        for message_id in sent.message_ids:
            await self._call("get_message_state", task="chat", id=message_id)

    async def take_steps(self):
        if not (steps := (await self._call("claim_steps", agent="worker")).steps):
            await self._call("start_workflow", id=self._unique())
        for step in steps:
            if self._chance(0.3):  # it gives the step up, sees it claimed again, and answers all the same
                await self._call("fail_step", task=step.task, step=step.id, token=step.token, hand_back=True)
                successors = (await self._call("claim_steps", agent="worker")).steps
                await self._complete(step)
                for successor in successors:
                    await self._complete(successor)
            else:
                await self._complete(step)

    async def _complete(self, step):
        result = json.dumps({step.stage: self._unique()})
        await self._call("complete_step", task=step.task, step=step.id, token=step.token, result_json=result)

    async def burst(self):
        puts = [("put", {"key": self._random.choice(KEYS), "json": self._value(), "overwrite": True}) for _ in range(3)]
        await self._caller.together([*puts, ("charge", {"task": "chat", "tokens": 7}), ("list_entries", {})])
