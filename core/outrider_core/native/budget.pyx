# cython: boundscheck=False, wraparound=False
"""Budget counters. Each budget counts its own spending and holds, and those of every budget beneath it."""

cimport cython
from libc.stdint cimport int64_t

cdef enum:
    LIMITED = 4  # tokens, cost, turns and tool calls can be limited
    HELD = 2  # and the first two can be held
    COUNTERS = 13

cdef int64_t NO_LIMIT = -1
# Far above any limit, and far enough below overflow that adding any amount to it is safe.
cdef int64_t CEILING = 1LL << 61


cdef inline int64_t add(int64_t total, int64_t amount) noexcept:
    return max(0, min(total + max(-CEILING, min(amount, CEILING)), CEILING))


@cython.final
@cython.no_gc
@cython.internal
cdef class Line:
    cdef int64_t counters[COUNTERS]


@cython.final
cdef class Budget:
    cdef readonly str task
    cdef Budget parent
    cdef dict ledger
    cdef int64_t limits[LIMITED]
    cdef int64_t holds[LIMITED]
    cdef int64_t totals[COUNTERS]

    def __init__(self, str task not None, Budget parent):
        self.task = task
        self.parent = parent
        self.ledger = {}
        self.set_limits((None,) * LIMITED)

    def set_limits(self, tuple limits not None):
        if len(limits) != LIMITED:
            raise ValueError(f"expected {LIMITED} limits, got {len(limits)}")
        for index in range(LIMITED):
            self.limits[index] = NO_LIMIT if limits[index] is None else limits[index]

    def shortfalls(self, int64_t tokens, int64_t cost, int64_t turns, int64_t tool_calls):
        cdef int64_t[LIMITED] wanted = [tokens, cost, turns, tool_calls]
        cdef Budget budget = self
        cdef tuple spent = (), held = ()
        cdef int64_t total
        cdef int index
        while budget is not None:
            for index in range(LIMITED):
                # An overrun of tokens or money stops even a call that asks for none.
                if budget.limits[index] == NO_LIMIT or (index >= HELD and wanted[index] == 0):
                    continue
                total = add(budget.totals[index], wanted[index])
                if total > budget.limits[index]:
                    spent += ((budget.task, index, False),)
                elif wanted[index] and total + budget.holds[index] > budget.limits[index]:
                    held += ((budget.task, index, True),)
            budget = budget.parent
        return spent + held

    def nearly_spent(self, double share):
        cdef Budget budget = self
        cdef tuple found = ()
        cdef int index
        while budget is not None:
            for index in range(LIMITED):
                if budget.limits[index] > 0 and budget.totals[index] >= share * budget.limits[index]:
                    found += ((budget.task, index),)
            budget = budget.parent
        return found

    def remaining(self):
        cdef int64_t[LIMITED] least = [NO_LIMIT, NO_LIMIT, NO_LIMIT, NO_LIMIT]
        cdef Budget budget = self
        cdef int64_t left
        cdef int index
        while budget is not None:
            for index in range(LIMITED):
                if budget.limits[index] != NO_LIMIT:
                    left = max(0, budget.limits[index] - budget.totals[index] - budget.holds[index])
                    if least[index] == NO_LIMIT or left < least[index]:
                        least[index] = left
            budget = budget.parent
        return [None if least[index] == NO_LIMIT else least[index] for index in range(LIMITED)]

    def hold(self, int64_t tokens, int64_t cost):
        cdef Budget budget = self
        while budget is not None:
            budget.holds[0] = add(budget.holds[0], tokens)
            budget.holds[1] = add(budget.holds[1], cost)
            budget = budget.parent

    def spend(self, str agent, str model, tuple amounts not None):
        cdef Budget budget
        cdef int64_t amount
        cdef int index
        if len(amounts) > COUNTERS:
            raise ValueError(f"expected at most {COUNTERS} amounts, got {len(amounts)}")
        key = (agent, model)
        cdef Line line = self.ledger.get(key)
        cdef bint is_new = line is None
        if is_new:
            line = self.ledger[key] = Line.__new__(Line)
        for index in range(len(amounts)):
            amount = amounts[index]
            if amount == 0:
                continue
            line.counters[index] = add(line.counters[index], amount)
            budget = self
            while budget is not None:
                budget.totals[index] = add(budget.totals[index], amount)
                budget = budget.parent
        return is_new

    def spent(self):
        return self.totals

    def held(self):
        return self.holds

    def has_spent(self, str agent):
        for key in self.ledger:
            if key[0] == agent:
                return True
        return False

    def lines(self):
        return [(key[0], key[1], tuple((<Line>line).counters)) for key, line in self.ledger.items()]
