"""Random trees, holds, expiries and late settlements, judged by a model that shares no code with the core."""

import random
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

import pytest

from outrider_core.rules.shared.outcomes import reason_name
from outrider_core.settings import Price, Profile, Settings
from tests.core.harness import Harness

RATES = {"cheap": 1, "dear": 7}
UNITS = ("tokens", "cost_micros")


@dataclass
class Hold:
    task: str
    model: str
    tokens: int
    ttl: int
    due: int
    state: str = "held"


def amount(unit, model, tokens):
    return tokens * (RATES[model] if unit == "cost_micros" else 1)


def is_within(task, ancestor):
    return f"{task}/".startswith(f"{ancestor}/")


class Model:
    """Keeps no totals: every figure is added up afresh from the payments and the holds."""

    def __init__(self, expired_state):
        self.expired_state, self.now = expired_state, 0
        self.limits, self.holds, self.ended = {}, {}, set()
        self.payments = []  # task, model, tokens, and the tokens beyond what was held

    def under(self, ancestor, unit, state):
        holds = (hold for hold in self.holds.values() if hold.state == state and is_within(hold.task, ancestor))
        return sum(amount(unit, hold.model, hold.tokens) for hold in holds)

    def spent(self, ancestor, unit):
        paid = sum(amount(unit, model, tokens) for task, model, tokens, _ in self.payments if is_within(task, ancestor))
        return paid + self.under(ancestor, unit, "charged")

    def overrun(self, ancestor, unit):
        return sum(amount(unit, model, over) for task, model, _, over in self.payments if is_within(task, ancestor))

    def refusals(self, task, model, tokens):
        """The reasons that would be right; none if the call is affordable."""
        if task in self.ended:
            return {"task_ended"}
        spent, held = set(), set()
        for owner in (owner for owner in self.limits if is_within(task, owner)):
            for unit, limit in self.limits[owner].items():
                needed = self.spent(owner, unit) + amount(unit, model, tokens)
                if needed > limit:
                    spent.add("token_limit" if unit == "tokens" else "cost_limit")
                elif needed + self.under(owner, unit, "held") > limit:
                    held.add("held")
        return spent or held

    def advance(self, seconds):
        self.now += seconds
        for hold in self.holds.values():
            if hold.state == "held" and hold.due <= self.now:
                hold.state = self.expired_state

    def end(self, ancestor):
        self.ended |= {task for task in self.limits if is_within(task, ancestor)}
        for hold in self.holds.values():
            if hold.state == "held" and hold.task in self.ended:
                hold.state = "released"


class Run:
    def __init__(self, seed):
        self.dice, self.seen = random.Random(seed), Counter()
        policy = "release" if seed % 3 == 0 else "charge"
        prices = {model: Price(Decimal(rate), Decimal(rate)) for model, rate in RATES.items()}
        self.space = Harness(Settings(prices=prices, profiles={"default": Profile(expired_holds=policy)}))
        self.model = Model(f"{policy}d")
        self.model.limits["root"] = limits = {"tokens": 9_000, "cost_micros": 36_000}
        self.space.open_task(name="root", limits=limits)

    def any_task(self):
        return self.dice.choice(list(self.model.limits))

    def open_child(self):
        parent, name = self.any_task(), f"c{len(self.model.limits)}"
        limits = {unit: self.dice.randrange(6_000) for unit in UNITS if self.dice.random() < 0.3}
        if child := self.space.open_task(task=parent, name=name, limits=limits).id:
            self.model.limits[child] = limits

    def ask(self, operation, **fields):
        task, model, tokens = self.any_task(), self.dice.choice(list(RATES)), self.dice.randint(1, 1_200)
        reply = operation(task=task, agent=self.dice.choice("ab"), model=model, tokens=tokens, **fields)
        outcome = reason_name(reply.refusal.reason) if reply.HasField("refusal") else "allowed"
        assert outcome in (self.model.refusals(task, model, tokens) or {"allowed"})
        self.seen[outcome] += 1
        return reply, (task, model, tokens) if outcome == "allowed" else None

    def reserve(self):
        reply, granted = self.ask(self.space.reserve, ttl_seconds=(ttl := self.dice.randint(1, 20)))
        if granted:
            self.model.holds[reply.hold] = Hold(*granted, ttl, self.model.now + ttl)

    def charge(self):
        if granted := self.ask(self.space.charge)[1]:
            self.model.payments.append((*granted, 0))

    def use_hold(self):
        if not self.model.holds:
            return
        number, hold = self.dice.choice(list(self.model.holds.items()))
        named, action = {"task": hold.task, "hold": number}, self.dice.random()
        if action < 0.2:
            assert self.space.renew_hold(**named).HasField("refusal") == (hold.state != "held")
            hold.due = self.model.now + hold.ttl
            return
        del self.model.holds[number]
        if action < 0.35:
            assert not self.space.release_hold(**named).HasField("refusal")
        else:
            tokens = self.dice.randint(0, hold.tokens * 3 // 2)
            beyond = tokens if hold.state == "released" else max(tokens - hold.tokens, 0)
            assert self.space.settle(**named, tokens=tokens).overrun_tokens == beyond
            self.model.payments.append((hold.task, hold.model, tokens, beyond))
            self.seen["archived" if "root" in self.model.ended else hold.state + " hold"] += 1
        assert self.space.settle(**named, tokens=1).HasField("refusal")

    def advance(self):
        self.space.advance(seconds := self.dice.randint(1, 6))
        self.model.advance(seconds)

    def end_child(self):
        if (task := self.any_task()) != "root":
            self.dice.choice([self.space.finish_task, self.space.cancel_task])(task=task)
            self.model.end(task)

    def restart(self):
        self.space.space = self.dice.choice([self.space.replayed, self.space.restored])()

    def check(self):
        model, lines = self.model, self.space.get_cost(task="root").lines
        statuses = {
            it.id: it for it in (self.space.get_task(task="root").status, *self.space.list_tasks(task="root").tasks)
        }
        for task, status in statuses.items():
            children = [child for name, child in statuses.items() if name.rpartition("/")[0] == task]
            assert status.unconfirmed_tokens == model.under(task, "tokens", "charged")
            for unit in UNITS:
                spent, held = getattr(status.spent, unit), getattr(status.held, unit)
                own = sum(getattr(line, unit) for line in lines if line.task == task)
                overrun = sum(getattr(line, f"overrun_{unit}") for line in lines if is_within(line.task, task))
                assert (spent, held) == (model.spent(task, unit), model.under(task, unit, "held"))
                assert spent == own + sum(getattr(child.spent, unit) for child in children)
                assert overrun == model.overrun(task, unit)
                if unit in model.limits[task]:
                    assert spent + held <= model.limits[task][unit] + overrun
                    self.seen["past a limit"] += spent > model.limits[task][unit]

    def play(self):
        weights = {self.open_child: 3, self.reserve: 10, self.charge: 1, self.use_hold: 7, self.advance: 3}
        weights |= {self.end_child: 0.5, self.restart: 0.3}
        for move in self.dice.choices(list(weights), list(weights.values()), k=120):
            move()
            self.check()
        self.space.finish_task(task="root")
        self.model.end("root")
        while self.model.holds:
            self.use_hold()
            self.check()


@pytest.mark.parametrize("first_seed", [0, 10])
def test_spend_passes_no_limit_but_by_a_recorded_overrun_and_totals_add_up(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 10):
        print("seed", seed)
        (run := Run(seed)).play()
        seen += run.seen
    refusals = {"held", "token_limit", "cost_limit", "task_ended"}
    assert seen.keys() >= {*refusals, "held hold", "charged hold", "released hold", "archived", "past a limit"}
