"""What every adapter must do. A framework's tests inherit these, and supply the fixtures `run` and `example`.

`run(agent, prompt, tools=[find_order], cap=500, **options)` gives the last text of a run, which is unguarded if `agent`
is None. `tools="board"` gives the model the adapter's board tools, and `tools="locks"` its lock tools as well.
"""

import asyncio
import contextlib
import inspect
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider import AsyncClient, Client
from outrider.adapters import RequestTasks
from tests.adapters.processes import ROOT
from tests.adapters.provider import CACHED, Call
from tests.support import eventually

ANSWER = "Your order left on Monday."
STOPPED = "Stopped by Outrider ({})"
FOUND = []


def find_order(order: str) -> str:
    """Finds an order."""
    FOUND.append(order)
    return f"Order {order} left the warehouse on Monday."


def looking_up(*orders):
    def script(request):
        done = len(request.results)
        return Call("find_order", {"order": orders[done]}) if done < len(orders) else ANSWER

    return script


def looping(request):
    return Call("find_order", {"order": "A17"})


def passing_on(work):
    """Agents without the tool hand off or delegate, once."""

    def script(request):
        if "find_order" in request.tools:
            return work(request)
        if "transfer_to_support" in request.tools:
            return Call("transfer_to_support", {})
        if "delegate_work_to_coworker" in request.tools and not request.results:
            return Call("delegate_work_to_coworker", {"task": "Find A17", "context": "None", "coworker": "support"})
        return ANSWER

    return script


def settled(task):
    """The task's status, once nothing is held."""
    return eventually(lambda: not (status := task.status()).held.tokens and status)


def spending(task):
    return {line.agent for line in task.cost() if line.tokens}


class Contract:
    @pytest.fixture(autouse=True)
    def _no_orders_found(self):
        FOUND.clear()

    def test_a_long_healthy_run_is_unchanged_and_charged_once_under_the_default_limits(self, run, task, provider):
        provider.script = looking_up(*(f"B{number}" for number in range(10, 17)))
        assert run(None, "Where are my orders?") == ANSWER
        plain, provider.requests, provider.bills = provider.requests, [], []
        assert run(task.agent("coder"), "Where are my orders?") == ANSWER
        assert [(it.results, len(it.messages), it.cap) for it in provider.requests] == [
            (it.results, len(it.messages), it.cap) for it in plain
        ]
        status, lines = settled(task), task.cost()
        assert (status.tokens_spent, status.overrun_tokens, status.spent.tool_calls) == (provider.billed, 0, 7)
        assert (status.state, status.stops) == ("running", ())
        assert status.spent.cost_micros == sum(given + 4 * written for given, written in provider.bills)
        assert sum(line.cached_tokens for line in lines) == 8 * CACHED

    def test_a_loop_is_warned_of_once_and_then_stopped_before_the_tool_runs(self, run, task, provider):
        provider.script = looping
        output = run(task.agent("coder"), "Where is A17?")
        assert output.startswith(STOPPED.format("repeat"))
        assert output.endswith("Order A17 left the warehouse on Monday.")
        assert FOUND == ["A17", "A17"]
        assert ["[Outrider]" in request.text for request in provider.requests] == [False, False, True]
        sent = json.dumps(provider.requests[-1].messages)
        assert sent.index("[Outrider]") > sent.rindex("left the warehouse")
        assert (settled(task).state, task.status().tokens_spent) == ("suspended", provider.billed)

    def test_a_warning_is_not_kept_in_the_history(self, run, task, provider):
        provider.script = looking_up("A17", "A17", "B20")
        assert run(task.agent("coder"), "Where is A17?") == ANSWER
        assert ["[Outrider]" in request.text for request in provider.requests] == [False, False, True, False]

    def test_a_new_question_may_be_met_with_the_same_call(self, run, task, provider):
        provider.script = looking_up("A17")
        for question in ("Where is A17?", "Has my parcel been sent?", "Which day was it?", "Can I still cancel?"):
            assert run(task.agent("coder"), question) == ANSWER

    def test_a_call_that_cannot_fit_is_never_made(self, run, sidecar, provider):
        stops = []
        output = run(sidecar.open_task(max_tokens=200).agent("coder"), "Hello", on_stop=stops.append)
        assert output.startswith(STOPPED.format("token_limit"))
        assert (provider.requests, [stop.limit.name for stop in stops]) == ([], ["max_tokens"])
        assert ("max_tokens" in output, "max_tokens" in str(stops[0])) == (False, True)

    def test_one_guard_serves_many_requests_each_with_a_task(self, run, sidecar, provider):
        tasks = RequestTasks(sidecar, max_tokens=5_000, labels={"service": "help"})
        for customer in ("acme", "zeta"):
            with tasks.open(labels={"customer": customer}) as request:
                assert run(tasks.agent("coder"), "Hello") == "It is done."
            status = eventually(lambda: (it := sidecar.task(request.id).status()).state == "done" and it)
            assert (status.tokens_spent, status.limits.tokens) == (sum(provider.bills[-1]), 5_000)
            assert status.labels == {"customer": customer, "service": "help"}

    def test_a_failed_call_is_released(self, run, task, provider):
        provider.script = lambda request: 400
        with pytest.raises(Exception, match="scripted failure"):
            run(task.agent("coder"), "Hello")
        assert settled(task).tokens_spent == 0

    def test_an_async_handle_serves_too(self, run, task, provider):
        handle = AsyncClient(task._transport.connector.address, task._transport.space).task(task.id).agent("coder")
        assert run(handle, "Hello") == "It is done."
        assert settled(task).tokens_spent == provider.billed

    def test_the_board_is_offered_as_tools_that_do_not_overwrite(self, run, task, provider):
        version = task.board.put("plan", "old").version
        steps = [
            Call("board_write", {"key": "plan", "value": "blind", "version": 0}),
            Call("board_read", {"key": "plan"}),
            Call("board_write", {"key": "plan", "value": '{"step": 2}', "version": version}),
            Call("board_read", {"key": "plan"}),
            Call("board_list", {"prefix": ""}),
        ]
        provider.script = lambda request: [*steps, ANSWER][len(request.results)]
        assert run(task.agent("coder"), "Update the plan.", tools="board") == ANSWER
        refused, before, _, after, listed = map(json.loads, provider.requests[-1].results)
        assert ("error" in refused, before["value"], after["value"]) == (True, "old", {"step": 2})
        assert [(it["key"], it["writer"]) for it in listed["keys"]] == [("plan", "coder")]

    def test_the_lock_tools_hold_a_prefix_and_name_who_holds_another(self, run, task, provider):
        steps = [
            Call("board_lock", {"key": "docs/", "prefix": True}),
            Call("board_lock", {"key": "src/", "prefix": True}),
            Call("board_write", {"key": "src/a", "value": "mine", "version": 0}),
            Call("board_locks", {}),
            Call("board_unlock", {"key": "src/"}),
        ]
        provider.script = lambda request: [*steps, ANSWER][len(request.results)]
        with task.agent("writer").board.lock("docs/index"):
            assert run(task.agent("coder"), "Edit the source.", tools="locks") == ANSWER
        refused, _, written, listed, unlocked = map(json.loads, provider.requests[-1].results)
        assert (refused["holder"], "error" in written, unlocked) == ("writer", False, {"unlocked": "src/"})
        assert {(it["key"], it["yours"]) for it in listed["locks"]} == {("docs/index", False), ("src/", True)}

    def test_observing_changes_nothing_and_records_what_would_have_stopped(self, run, sidecar, provider):
        provider.script = looking_up(*["A17"] * 5)
        task = sidecar.open_task(profile="observed", max_tokens=10)
        assert run(task.agent("coder"), "Where is A17?") == ANSWER
        assert not any("[Outrider]" in request.text for request in provider.requests)
        assert {(stop.reason, stop.shadow) for stop in task.status().stops} >= {("repeat", True), ("token_limit", True)}
        status = settled(task)  # a stream is not asked for its usage, since that would change it
        assert status.tokens_spent == provider.billed or status.estimated_tokens > provider.billed

    def test_in_shadow_no_refusal_ends_the_run(self, run, task, provider):
        provider.script = looking_up(*["A17"] * 5)
        assert run(task.agent("coder"), "Where is A17?", shadow=True) == ANSWER
        assert task.status().state == "suspended"

    @pytest.mark.parametrize("options", [{}, {"shadow": True, "on_unavailable": "refuse"}])
    def test_a_sidecar_that_was_never_up_delays_one_call_at_most(self, run, dead_address, provider, options):
        provider.script = looking_up(*(f"B{number}" for number in range(10, 17)))
        began = time.monotonic()
        assert run(Client(dead_address).task("job").agent("coder"), "Where?", **options) == ANSWER
        assert time.monotonic() - began < 15  # the 30 calls to the sidecar would take 150 s if each waited

    def test_refuse_stops_the_run_while_the_sidecar_is_down(self, run, dead_address, provider):
        output = run(Client(dead_address).task("job").agent("coder"), "Hello", on_unavailable="refuse")
        assert (output.startswith(STOPPED.format("unavailable")), provider.requests) == (True, [])


class Capping:
    """For every API but Anthropic's, which demands a cap."""

    def test_a_call_with_no_cap_gets_no_more_than_is_held_for_it(self, run, sidecar, provider, caplog):
        provider.output_tokens = 50_000
        task = sidecar.open_task(max_tokens=6_000)
        outputs = [run(task.agent("coder"), "Write at length.", cap=None) for _ in range(2)]
        assert outputs == ["It is done."] * 2
        assert provider.requests[0].cap == 4_096
        assert 500 < provider.requests[1].cap < 2_000
        assert settled(task).tokens_spent == provider.billed <= 6_000
        assert "cut a reply at 4096 tokens" in caplog.text

    def test_a_call_that_the_budget_can_easily_pay_for_is_not_capped(self, run, sidecar, provider):
        provider.output_tokens, task = 6_000, sidecar.open_task(max_tokens=10**7, max_cost_micros=10_000_000)
        run(task.agent("coder"), "Think hard.", cap=None)
        assert (provider.requests[0].caps, settled(task).tokens_spent) == ({}, provider.billed)

    @pytest.mark.parametrize(("written", "stops"), [(500, []), (9_000, [("reply_cut", True)])])
    def test_shadow_mode_predicts_a_cut_and_no_stop(self, run, sidecar, provider, written, stops):
        provider.output_tokens, task = written, sidecar.open_task(max_tokens=10**7, max_cost_micros=20_000)
        provider.script = lambda request: "word " * written
        run(task.agent("coder"), "Write at length.", cap=None, shadow=True)
        assert (provider.requests[0].cap, settled(task).tokens_spent >= provider.billed) == (None, True)
        assert [(stop.reason, stop.shadow) for stop in task.status().stops] == stops

    def test_max_output_tokens_caps_only_calls_without_a_cap(self, run, task, provider):
        for cap in (None, 500):
            run(task.agent("coder"), "Hello", cap=cap, max_output_tokens=99)
        assert [request.cap for request in provider.requests] == [99, 500]


class Example:
    """Runs a file of examples/adapters/, with and without its marked lines."""

    @pytest.fixture
    def load(self, example, process, monkeypatch):
        monkeypatch.setenv("OUTRIDER_ADDRESS", process.address)

        def program(guarded):
            lines = (ROOT / "examples/adapters" / example).read_text().splitlines()
            kept = [line for line in lines if guarded or not line.endswith("# Outrider")]
            assert guarded or (len(lines) - len(kept) <= 10 and "outrider" not in "".join(kept))
            exec("\n".join(kept), names := {"__name__": "example"})
            answer = names["answer"]
            ask = (lambda it: asyncio.run(answer(it))) if inspect.iscoroutinefunction(answer) else answer
            return ask, names.get("task")

        return program

    def test_a_healthy_run_gives_the_same_output(self, load, provider):
        provider.script = passing_on(lambda it: ANSWER if "left the warehouse" in it.text else looping(it))
        plain = load(False)[0]("Where is order A17?")
        calls, provider.bills = len(provider.bills), []
        ask, task = load(True)
        assert ask("Where is order A17?") == plain == ANSWER
        assert (len(provider.bills), settled(task).tokens_spent) == (calls, provider.billed)

    def test_a_healthy_run_passes_under_supervisor_only(self, load, provider, start, monkeypatch):
        monkeypatch.setenv("OUTRIDER_ADDRESS", start("{talk: supervisor_only, supervisor: triage}").address)
        provider.script = passing_on(lambda it: ANSWER if "left the warehouse" in it.text else looping(it))
        ask, task = load(True)
        assert (ask("Where is order A17?"), settled(task).tokens_spent) == (ANSWER, provider.billed)

    def test_a_loop_that_runs_to_the_frameworks_limit_is_stopped_earlier(self, load, provider):
        provider.script = passing_on(looping)
        with contextlib.suppress(Exception):  # most frameworks raise at their limit
            load(False)[0]("Where is order A17?")
        alone, provider.bills = len(provider.bills), []
        ask, task = load(True)
        assert ask("Where is order A17?").startswith("Stopped by Outrider")
        assert [stop.reason for stop in task.status().stops] == ["repeat"]
        assert len(provider.bills) <= min(4, alone / 2)

    def test_parallel_runs_cannot_overspend(self, load, provider):
        provider.output_tokens = 2_000
        provider.script = lambda request: time.sleep(0.3) or ANSWER
        ask, task = load(True)
        with ThreadPoolExecutor(16) as pool:
            outputs = list(pool.map(ask, [f"Where is order C{number}?" for number in range(16)]))
        assert 14_000 < settled(task).tokens_spent == provider.billed <= 20_000
        assert sum(output.startswith(STOPPED.format("token_limit")) for output in outputs) >= 6
