"""One seeded run: the core and the model get the same calls, time, retries and restarts, and must agree."""

import copy
import dataclasses
import random
from collections import Counter, deque
from functools import cache
from pathlib import Path

from google.protobuf.text_format import MessageToString
from ruamel.yaml import YAML

from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse
from outrider_core.engine.dispatch import command_of, commands_of
from outrider_core.engine.operations import OPERATIONS
from outrider_core.engine.receipts import Superseded
from outrider_core.engine.space import Lookup, Space
from outrider_core.state.waits import Waiter
from outrider_server.config import load
from tests.core.harness import Harness
from tests.simulation.comparison import difference, picture, require_same
from tests.simulation.model import Blocked, Model
from tests.simulation.model.base import Thing
from tests.simulation.workload import Workload

OPERATIONS_IN_A_RUN = 1_000
CONFIG = Path(__file__).with_name("config.yaml")
BATCHED = BatchRequest.DESCRIPTOR.fields_by_name["calls"].message_type.fields_by_name
FAST_PATH = ("put", "reserve", "settle")


class Disagreement(AssertionError):
    pass


@cache
def _config():
    return load(CONFIG), YAML(typ="safe").load(CONFIG)


class Simulator:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        settings, config = _config()
        default = self.rng.choice(["wait", "cancel", "finish", "resume"])
        config = {**config, "escalation": {**config["escalation"], "default": default}}
        escalation = dataclasses.replace(settings.escalation, default=default)
        self.core = Harness(dataclasses.replace(settings, escalation=escalation))
        self.model = Model(config, self.core.wall)
        self.workload = Workload(self.rng, self.model)
        self.checkpoint, self.sent, self.lanes = ([], 0, 0.0), deque(maxlen=30), {}
        self.operations, self.outcomes, self.log = 0, Counter(), []
        self.pass_time(3600 - self.rng.randrange(400))  # so that many runs cross into the next hour's budget

    @property
    def revision(self):
        return self.core.space.world.revision

    def run(self):
        moves = [self.call, self.batch, self.retry, self.pass_time, self.end_a_wait, self.restart, self.save_checkpoint]
        try:
            while self.operations < OPERATIONS_IN_A_RUN:
                self.rng.choices(moves, [100, 8, 6, 25, 3, 0.25, 0.3])[0]()
                if self.core.space.world.timers.next_due() <= self.model.now:
                    self.advance(0)  # as a sidecar does, for a timer that was already due when it was set
                self.model.changes_at.setdefault(self.revision, self.model.changes)
                if self.rng.random() < 0.5:  # otherwise the next move shares this commit
                    self.core.commit()
            self.restart()
        except Exception as error:
            again = f"python -m tests.simulation 1 --seed {self.seed} --verbose"
            raise Disagreement(f"seed {self.seed}, operation {self.operations}: {error}\nRepeat: {again}") from error
        return self

    def check(self, name, request, reply, expected):
        self.log.append((self.model.now, name, request, reply))
        self.outcomes[name, reply.refusal.reason] += 1
        if found := difference(reply, expected):
            raise AssertionError(f"{name}: {found}\n{one_line(request)}\ngot {one_line(reply)}\nexpected {expected}")

    def lookup(self, commands):
        return Lookup({root: self.core.records_of(root) for root in self.core.space.missing(commands)})

    def serial(self):
        return {"lane": f"lane-{self.rng.randrange(6)}", "number": self.operations + 1}

    def call(self):
        name, fields = self.workload.draw()
        operation = OPERATIONS[name]
        if operation.waits and self.rng.random() < 0.4 and len(self.model.waiting) < 6:
            fields["wait_seconds"] = 60
        if operation.writes and self.rng.random() < 0.5:
            by_id = "wait_seconds" in fields or self.rng.random() < 0.5  # a lane carries one request at a time
            fields |= {"request_id": f"request-{self.operations}"} if by_id else {"serial": self.serial()}
        self.send_alone(name, operation.request_type(**fields))

    def apply_alone(self, name, request):
        command = command_of(OPERATIONS[name], request)
        return self.core.space.apply(command, self.lookup([command]))

    def catch_up(self, request):
        """An archived task's deadlines pass when it is named, which must not be taken for the work of this request."""
        named = getattr(request, "task", "") or getattr(request, "id", "") or getattr(request, "name", "")
        task = self.model.tasks.get(named) if getattr(request, "request_id", "") else None
        if task and task.lineage[-1].ended:
            self.send_alone("get_task", OPERATIONS["get_task"].request_type(task=task.id, with_result=True))

    def send_alone(self, name, request):
        self.catch_up(request)
        self.operations += 1
        before, outcome = self.revision, self.apply_alone(name, request)
        waits = isinstance(outcome, Waiter)
        reply = OPERATIONS[name].response_type() if waits else outcome
        try:
            expected = self.model.expect(name, request, reply, getattr(request, "wait_seconds", 0) > 0)
        except Blocked:
            assert waits, f"{name} should wait: {one_line(request)}\ngot {one_line(reply)}"
            self.log.append((self.model.now, name, request, None))
            self.model.waiting.append(Thing(name=name, request=request, waiter=outcome))
        else:
            assert not waits, f"{name} should not wait: {one_line(request)}\nexpected {expected}"
            self.check(name, request, reply, expected)
            assert before <= reply.revision <= self.revision
            if OPERATIONS[name].writes and (request.request_id or request.serial.lane):
                self.remember(name, request, reply, stored=reply.revision > before)
        if self.revision > before:
            self.wake_waiters()
        self.require_no_other_wakes()

    def batch(self):
        among = FAST_PATH if self.rng.random() < 0.5 else None
        calls = [self.workload.draw(among) for _ in range(self.rng.randint(1, 8))]
        calls = [{name: fields} for name, fields in calls if name in BATCHED]
        self.send_batch(BatchRequest(calls=calls, serial=self.serial()))

    def apply_batch(self, batch):
        commands = commands_of(batch, batch.SerializeToString(), 1_000)
        return BatchResponse.FromString(self.core.space.apply_batch(batch, commands, self.lookup(commands)))

    def send_batch(self, batch):
        before, response = self.revision, self.apply_batch(batch)
        self.operations += len(batch.calls) or 1
        for call, result in zip(batch.calls, response.results, strict=True):
            name = call.WhichOneof("request")
            assert result.HasField(name), f"{one_line(call)} got {one_line(result)}"
            request, reply = getattr(call, name), getattr(result, name)
            self.check(name, request, reply, self.model.expect(name, request, reply))
            self.wake_waiters()
        self.require_no_other_wakes()
        self.remember("batch", batch, response, stored=response.revision > before)

    def remember(self, name, request, reply, stored):
        """A reply is kept for the retry window if its call changed something.

        Under a request_id, the only refusal that is kept is one that suspended its task.
        """
        stored = stored and not self.has_lapsed(request, reply)
        until = self.model.now + self.model.config["limits"]["retry_window"] if stored else 0
        self.sent.append(sent := Thing(name=name, request=request, reply=copy.copy(reply), until=until))
        if stored and request.serial.lane:
            self.lanes[request.serial.lane] = sent

    def has_lapsed(self, request, reply):
        if not (getattr(request, "request_id", "") and reply.refusal.reason):
            return False
        task = self.model.tasks.get(getattr(request, "task", ""))
        return task is None or task.runs

    def retry(self):
        if not self.sent:
            return
        self.catch_up((sent := self.rng.choice(self.sent)).request)
        before, latest = self.revision, self.lanes.get(sent.request.serial.lane, sent)
        superseded = latest.request.serial.number > sent.request.serial.number
        lapsed = self.has_lapsed(sent.request, sent.reply)
        if lapsed or (latest if superseded else sent).until <= self.model.now:
            self.sent.remove(sent)
            self.outcomes["retry", "judged afresh"] += 1
            self.send_batch(sent.request) if sent.name == "batch" else self.send_alone(sent.name, sent.request)
            if lapsed and sent.until and not self.sent[-1].until:
                self.sent[-1] = sent  # nothing has replaced its receipt
            return
        self.operations += 1
        try:
            again = (
                self.apply_batch(sent.request) if sent.name == "batch" else self.apply_alone(sent.name, sent.request)
            )
        except Superseded:
            again = None
        self.outcomes["retry", "superseded" if superseded else "same reply"] += 1
        assert again == (None if superseded else sent.reply), f"a retry of {one_line(sent.request)} got {again}"
        assert self.revision == before, f"a retry of {one_line(sent.request)} changed something"

    def wake_waiters(self):
        """Every wait that can end does so at once, oldest first."""
        woken, model = self.core.space.woken, self.model

        def turn(wait):
            """A wait for a task takes nothing from the others, so it may be answered before or after them."""
            return 0 if wait.name != "get_task" else -1 if woken and woken[0][0] is wait.waiter else 1

        while True:
            for wait in sorted(model.waiting, key=turn):
                outcome = next((outcome for waiter, outcome in woken if waiter is wait.waiter), None)
                reply = OPERATIONS[wait.name].response_type() if outcome is None else outcome
                try:
                    expected = model.expect(wait.name, wait.request, reply, may_wait=True)
                except Blocked:
                    continue
                except AssertionError as error:
                    raise AssertionError(f"waiting {wait.name} {one_line(wait.request)}: {error}") from error
                assert outcome is not None, f"{wait.name} should have woken: {one_line(wait.request)} with {expected}"
                woken.remove((wait.waiter, outcome))
                model.waiting.remove(wait)
                self.outcomes["woken", wait.name] += 1
                self.check(wait.name, wait.request, reply, expected)
                break
            else:
                return

    def require_no_other_wakes(self):
        for waiter, outcome in self.core.space.woken:
            raise AssertionError(f"woke too soon: {one_line(waiter.command[1])} with {outcome}")

    def end_a_wait(self, wait=None):
        if not self.model.waiting:
            return
        self.model.waiting.remove(wait := wait or self.rng.choice(self.model.waiting))
        if self.rng.random() < 0.3:
            self.core.space.abandon(wait.waiter)
            return
        self.core.space.time_out(wait.waiter)
        _, reply = self.core.space.woken.pop(0)
        self.check(wait.name, wait.request, reply, self.model.expect(wait.name, wait.request, reply))

    def pass_time(self, seconds=None):
        seconds = seconds or self.workload.seconds(12 if self.rng.random() < 0.04 else 1)
        if self.model.wall % 3600 + seconds >= 3600:  # the model does not wake reservations for a new hour's budget
            for wait in [wait for wait in self.model.waiting if wait.name == "reserve"]:
                self.end_a_wait(wait)
        self.advance(seconds)

    def advance(self, seconds):
        self.core.advance(seconds)
        self.model.advance(seconds)
        self.wake_waiters()
        self.require_no_other_wakes()

    def save_checkpoint(self):
        core, world = self.core, self.core.space.world
        core.commit()
        self.checkpoint = list(core.space.checkpoint(4096)), world.revision, world.now
        self.log.append((self.model.now, "checkpoint", None, None))
        core.journal.clear()

    def restart(self):
        """Goes on with a space loaded from the last checkpoint and the journal since. Downtime expires nothing."""
        core, (chunks, revision, clock) = self.core, self.checkpoint
        core.advance(0)
        self.log.append((self.model.now, "restart", None, None))
        before, recovered = picture(core.space), Space("default", core.settings)
        for chunk in chunks:
            recovered.restore(chunk, revision, clock)
        for commit in core.journal:
            recovered.replay(commit.events, commit.revision, commit.clock)
        recovered.tick(0, core.wall)
        require_same(before, picture(recovered), "replay")
        require_same(before, picture(core.restored()), "a checkpoint")
        core.space, self.model.waiting, self.model.watch_floor = recovered, [], revision
        core.wall = self.model.wall = core.wall + self.rng.choice([0, 5, 900])
        core.advance(0)
        self.outcomes["restart", "from a checkpoint" if chunks else "from the start"] += 1


def one_line(message):
    return "" if message is None else MessageToString(message, as_one_line=True, as_utf8=True)
