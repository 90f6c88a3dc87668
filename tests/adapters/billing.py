"""The one table of billing cases, which every adapter and the proxy must charge as the provider does.

A test class inherits `Billing`, and supplies the fixtures `run`, as for the contract, and `api`.
"""

import contextlib

from tests.adapters.contract import ANSWER, settled
from tests.adapters.provider import Bill, Call

PRICES = """
prices:
  "*": {input: 1, output: 4}
  "big*": {input: 0.25, output: 1}
  big:
    {input: 3, output: 15, cached: 0.3, cache_write: 3.75, cache_write_1h: 6, web_search: 10,
     long_context: {above: 200_000, input: 6, output: 22.5},
     tiers: {flex: {input: 1.5, output: 7.5, cached: 0.15}, priority: {input: 6, output: 30, cached: 0.6}}}
  sage: {input: 15, output: 75}
"""
OPENAI, ANTHROPIC = ("chat", "responses"), ("messages",)


def turn(kind, given, written, **more):
    return {"type": kind, "input_tokens": given, "output_tokens": written, **more}


CASES = {
    "plain": Bill(1_000, 100, 4_500, model="big"),
    "a dated name": Bill(1_000, 100, 4_500, model="big-2025-10-06"),
    "a pattern": Bill(1_001, 100, 351, model="big-mini"),
    "cache reads": Bill(100, 10, 3_450, cached=10_000, model="big"),
    "cache writes": Bill(100, 10, 37_950, written=10_000, model="big"),
    "writes for an hour": Bill(0, 1, 600_015, written=100_000, written_1h=100_000, model="big", apis=ANTHROPIC),
    "long context": Bill(300_000, 1_000, 1_822_500, model="big"),
    "just short of long context": Bill(200_000, 1_000, 615_000, model="big"),
    "flex": Bill(100, 10, 1_725, cached=10_000, tier="flex", model="big", apis=OPENAI),
    "priority": Bill(100, 10, 6_900, cached=10_000, tier="priority", model="big"),
    "reasoning only in the total": Bill(10_000, 90_500, 1_387_500, hidden=90_000, model="big", apis=OPENAI),
    "a cut reply": Bill(1_000, 500, 10_500, is_cut=True, model="big"),
    "searches": Bill(1_000, 100, 24_500, searches=2, model="big", apis=("responses", "messages")),
    "a compaction": Bill(100, 10, 4_650, model="big", iterations=[turn("compaction", 900, 100)], apis=ANTHROPIC),
    "only a compaction": Bill(0, 0, 4_200, model="big", iterations=[turn("compaction", 900, 100)], apis=ANTHROPIC),
    "an advisor": Bill(
        100,
        10,
        870_450,
        model="big",
        iterations=[turn("message", 100, 10), turn("advisor_message", 50_000, 1_600, model="sage")],
        apis=ANTHROPIC,
    ),
    "turns that are long only together": Bill(
        300_000, 20, 900_300, model="big", iterations=[turn("message", 150_000, 10)] * 2, apis=ANTHROPIC
    ),
}


class Billing:
    def test_the_charge_equals_the_bill(self, run, api, sidecar, provider):
        charged, billed = {}, {}
        for name, bill in CASES.items():
            if api in bill.apis:
                provider.bill, provider.ledger, task = bill, [], sidecar.open_task(max_tokens=10**7)
                with contextlib.suppress(Exception):  # a framework may raise at such a reply, and may try again first
                    run(task.agent("coder"), "Hello")
                status, calls = settled(task), len(provider.ledger)
                charged[name] = (status.spent.cost_micros, status.tokens_spent, status.estimated_tokens, calls > 0)
                billed[name] = (calls * bill.micros, calls * bill.tokens, 0, True)
        assert charged == billed

    def test_a_models_calls_add_up_in_one_row(self, run, task, provider):
        for model in ("big", "big-2025-10-06", "openai/big"):
            provider.bill = Bill(1_000, 100, model=model)
            run(task.agent("coder"), "Hello")
        settled(task)
        assert [(line.model, line.cost_micros) for line in task.cost() if line.tokens] == [("big", 13_500)]

    def test_without_usage_the_charge_is_a_marked_estimate_that_is_not_too_low(self, run, task, provider):
        provider.reports_usage, provider.script = False, lambda request: "It is done. " * 100
        run(task.agent("coder"), "Say that it is done. " * 100, cap=2_000)
        status, (line,) = settled(task), [line for line in task.cost() if line.tokens]
        assert status.estimated_tokens == status.tokens_spent < 4_000
        assert (line.input_tokens >= 600, line.output_tokens >= 400) == (True, True)  # a token for each word and stop

    def test_in_shadow_mode_the_provider_receives_the_same_bytes(self, run, api, sidecar, provider):
        looping = [Call("find_order", {"order": "A17"}, f"call_{number}") for number in range(4)]
        provider.script = lambda request: [*looping, ANSWER][len(request.results)]
        observed = sidecar.open_task(profile="observed", max_tokens=3_000)
        sent, cap = [], 4_000 if api == "messages" else None
        for agent, options in ((None, {}), (observed, {}), (sidecar.task("new"), {"shadow": True})):
            provider.requests = []
            assert run(agent and agent.agent("coder"), "Where is A17?", cap=cap, **options) == ANSWER
            sent.append([request.raw for request in provider.requests])
        assert sent[0] == sent[1] == sent[2]

    def test_a_cap_that_does_not_fit_is_lowered(self, run, sidecar, provider):
        provider.output_tokens, task = 20_000, sidecar.open_task(max_tokens=10_000)
        assert run(task.agent("coder"), "Hi", cap=16_000) == "It is done."
        (cap,) = provider.requests[0].caps.values()
        assert 8_000 < cap < settled(task).tokens_spent == provider.billed <= 10_000
        assert [(stop.reason, stop.shadow) for stop in task.status().stops] == [("reply_cut", False)]
