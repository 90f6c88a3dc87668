"""The native budget counters, in plain Python."""

LIMITED, HELD, COUNTERS = 4, 2, 13
CEILING = 2**61


def add(total, amount):
    return max(0, min(total + amount, CEILING))


class Budget:
    def __init__(self, task, parent):
        self.task = task
        self.lineage = [self, *(parent.lineage if parent else ())]
        self.limits = (None,) * LIMITED
        self.holds = [0] * LIMITED
        self.totals = [0] * COUNTERS
        self.ledger = {}

    def set_limits(self, limits):
        self.limits = limits

    def _limits(self):
        return [(b, index, limit) for b in self.lineage for index, limit in enumerate(b.limits) if limit is not None]

    def shortfalls(self, *wanted):
        spent, held = [], []
        for budget, index, limit in self._limits():
            total = add(budget.totals[index], wanted[index])
            if total > limit and (wanted[index] or index < HELD):
                spent.append((budget.task, index, False))
            elif wanted[index] and total + budget.holds[index] > limit:
                held.append((budget.task, index, True))
        return (*spent, *held)

    def nearly_spent(self, share):
        return tuple((b.task, i) for b, i, limit in self._limits() if limit and float(b.totals[i]) >= share * limit)

    def remaining(self):
        rooms = [[] for _ in range(LIMITED)]
        for budget, index, limit in self._limits():
            rooms[index].append(max(0, limit - budget.totals[index] - budget.holds[index]))
        return [min(room, default=None) for room in rooms]

    def hold(self, tokens, cost):
        for budget in self.lineage:
            budget.holds[0] = add(budget.holds[0], tokens)
            budget.holds[1] = add(budget.holds[1], cost)

    def spend(self, agent, model, amounts):
        is_new = (agent, model) not in self.ledger
        line = self.ledger.setdefault((agent, model), [0] * COUNTERS)
        for index, amount in enumerate(amounts):
            if amount:
                line[index] = add(line[index], amount)
                for budget in self.lineage:
                    budget.totals[index] = add(budget.totals[index], amount)
        return is_new

    def spent(self):
        return list(self.totals)

    def held(self):
        return list(self.holds)

    def lines(self):
        return [(agent, model, tuple(line)) for (agent, model), line in self.ledger.items()]
