"""docs/budgets.md"""

import math
from collections import Counter

from tests.simulation.model.base import Base, Refused, Thing

REASONS = {"turns": "turn_limit", "tool_calls": "tool_call_limit", "tokens": "token_limit", "cost_micros": "cost_limit"}
SPLIT = ("input_tokens", "output_tokens", "cached_tokens")
COLUMNS = (*REASONS, *SPLIT, "unconfirmed_tokens", "overrun_tokens", "overrun_cost_micros")


class Budgets(Base):
    @property
    def hour(self):
        return self.wall // 3600

    def held(self, task, name):
        return sum(hold.amounts[name] for hold in self.open_holds if task is None or task in hold.task.lineage)

    def priced(self, request, model):
        """The tokens that a request counts, and their cost."""
        amounts = Counter({name: getattr(request, name) for name in SPLIT})
        known = request.input_tokens + request.output_tokens
        amounts["tokens"] = request.tokens if request.HasField("tokens") else known
        if price := self.config["prices"].get(model):
            amounts["cost_micros"] = math.ceil(
                (request.input_tokens - request.cached_tokens) * price["input"]
                + request.cached_tokens * price["cached"]
                + request.output_tokens * price["output"]
                + (amounts["tokens"] - known) * max(price["input"], price["output"])
            )
        return amounts

    def over_limit(self, task, asked):
        """Each limit that spending alone puts in the way, with the task that has it."""
        return [
            (owner, Refused(REASONS[name], limit={"task": owner.id, "value": limit, "used": owner.spent[name]}))
            for name in REASONS
            for owner in task.lineage
            if (limit := owner.limits.get(name)) is not None
            and (asked[name] or name in ("tokens", "cost_micros"))
            and owner.spent[name] + asked[name] > limit
        ]

    def choose(self, obstacles):
        """The manual does not say which of several limits a refusal names, so any of them is right."""
        named = self.reply.refusal.reason, self.reply.refusal.limit.task
        return next((pair for pair in obstacles if (pair[1].fields["reason"], pair[0].id) == named), obstacles[0])

    def require_room(self, task, asked):
        if obstacles := self.over_limit(task, asked):
            raise self.choose(obstacles)[1]
        hourly = self.config["space_budgets"]["default"]["max_tokens"] - self.hourly[self.hour]
        if asked["tokens"] > hourly:
            raise Refused("space_budget", retry_after=3600 - self.wall % 3600)
        rooms = [
            (owner, name, owner.limits[name] - owner.spent[name])
            for owner in task.lineage
            for name in ("tokens", "cost_micros")
            if name in owner.limits
        ]
        for owner, name, room in [*rooms, (None, "tokens", hourly)]:
            if asked[name] and asked[name] + self.held(owner, name) > room:
                self.block()
                raise Refused("held")

    def remaining(self, task):
        left = {"tokens": [self.config["space_budgets"]["default"]["max_tokens"] - self.hourly[self.hour]]}
        left["tokens"][0] -= self.held(None, "tokens")
        for owner in task.lineage:
            for name in REASONS.keys() & owner.limits.keys():
                left.setdefault(name, []).append(owner.limits[name] - owner.spent[name] - self.held(owner, name))
        return {name: max(0, min(left[name])) if name in left else None for name in REASONS}

    def spend(self, task, agent, model, amounts, hour=None):
        task.lines[agent, model].update(amounts)
        for owner in task.lineage:
            owner.spent.update(amounts)
        self.hourly[hour or self.hour] += amounts["tokens"]

    def admit(self, request):
        task, amounts = self.running_task(request), self.priced(request, request.model)
        self.require_unpaused(request.agent)
        self.require_room(task, amounts)
        return task, amounts

    def charge(self, request):
        task, amounts = self.admit(request)
        self.spend(task, request.agent, request.model, amounts)
        return {"tokens": amounts["tokens"], "cost_micros": amounts["cost_micros"]}

    def reserve(self, request):
        (task, amounts), ttl = self.admit(request), request.ttl_seconds or 60
        held = Counter(tokens=amounts["tokens"], cost_micros=amounts["cost_micros"])
        hold = Thing(task=task, agent=request.agent, model=request.model, amounts=held, ttl=ttl, due=self.now + ttl)
        hold.id, hold.charged_in = self.reply.hold, None
        assert hold.id > 0, "expected a hold"
        assert hold.id not in self.last_ids, f"hold {hold.id} is not new"
        self.last_ids[hold.id], self.holds[hold.id] = 1, hold
        self.open_holds.append(hold)
        return {"tokens": amounts["tokens"]}

    def hold(self, request):
        task, hold = self.task(request), self.holds.get(request.hold)
        if not hold or hold.task is not task:
            raise Refused("hold_ended")
        return hold

    def renew_hold(self, request):
        if (hold := self.hold(request)) not in self.open_holds:
            raise Refused("hold_ended")
        hold.due = self.now + hold.ttl

    def expire_hold(self, hold):
        self.open_holds.remove(hold)
        if hold.task.profile["expired_holds"] == "charge":
            hold.charged_in = self.hour
            self.spend(hold.task, hold.agent, hold.model, _unconfirmed(hold, 1))

    def end_hold(self, hold):
        """Returns the room that it still had."""
        del self.holds[hold.id]
        if hold in self.open_holds:
            self.open_holds.remove(hold)
        elif hold.charged_in:
            self.spend(hold.task, hold.agent, hold.model, _unconfirmed(hold, -1), hold.charged_in)
        else:
            return Counter()
        return hold.amounts

    def release_hold(self, request):
        self.end_hold(self.hold(request))

    def settle(self, request):
        hold = self.hold(request)
        model = request.model or hold.model
        counted = request.HasField("tokens") or request.input_tokens or request.output_tokens
        used = self.priced(request, model) if counted else Counter(hold.amounts)
        room = self.end_hold(hold)
        for name in ("tokens", "cost_micros"):
            used[f"overrun_{name}"] = max(0, used[name] - room[name])
        self.spend(hold.task, hold.agent, model, used)
        return {name: used[name] for name in ("tokens", "cost_micros", "overrun_tokens")}

    def add_to_limits(self, task, add):
        for field, more in add.ListFields():
            if field.name in task.limits:
                task.limits[field.name] += more

    def raise_limits(self, request):
        self.add_to_limits(self.unended_task(request), request.add)

    def get_cost(self, request):
        top = self.task(request)
        lines = [
            {"task": task.id, "agent": agent, "model": model, **{name: line[name] for name in COLUMNS}}
            for task in sorted([top, *top.descendants], key=lambda task: task.id)
            for (agent, model), line in sorted(task.lines.items())
            if any(line.values())
        ]
        return {"lines": lines}


def _unconfirmed(hold, sign):
    tokens, cost = sign * hold.amounts["tokens"], sign * hold.amounts["cost_micros"]
    return Counter(tokens=tokens, cost_micros=cost, unconfirmed_tokens=tokens)
