import itertools
import json

import pytest

from tests.adapters.contract import ANSWER, find_order, looking_up, looping
from tests.adapters.provider import Call
from tests.server.proxy.callers import APIS, NOT_FOUND, Caller

every_api = pytest.mark.parametrize("api", APIS)


def finding(arguments):
    return find_order(**arguments)


def judged(task):
    return [
        (it.kind, it.details["to"])
        for it in task.trace()
        if it.kind.startswith("tool") and it.details["to"] != "prompt"
    ]


@every_api
@pytest.mark.parametrize("streams", [False, True])
def test_a_loop_is_warned_of_and_stopped_and_goes_on_when_resolved(caller, sidecar, task, provider, api, streams):
    provider.script, program = looping, caller(task, api, fields={"stream": streams})
    refused, _ = program.run()
    assert (refused.status_code, refused.headers["x-should-retry"]) == (403, "false")
    assert "same call 3 times" in refused.json()["error"]["message"]
    assert ["[Outrider]" in request.text for request in provider.requests] == [False, False, True]
    assert program.post().status_code == 403
    assert task.status().tokens_spent == provider.billed
    sidecar.escalations()[0].resume()
    provider.script = lambda request: ANSWER
    assert program.run()[1] == ANSWER


@every_api
def test_each_call_and_result_is_judged_once_through_retries_and_side_requests(caller, task, provider, api):
    work = looking_up("B10", "B11", "B12", "B13")
    provider.script = lambda request: work(request) if request.tools else "A title"
    program, text = caller(task, api), None
    while text is None:
        for _ in range(4):
            assert program.post().is_success  # its reply is lost
        caller(task, api, prompt="Give this a title", has_tools=False).post()
        _, text = program.step(finding)
    assert judged(task) == [("tool_call", "find_order"), ("tool_result", "find_order")] * 4
    assert (task.status().stops, task.status().spent.turns) == ((), 0)


def test_users_who_ask_the_same_thing_are_no_loop(caller, sidecar, provider):
    provider.script = looking_up("B10", "B11")
    assert {caller(None).run(finding)[1] for _ in range(8)} == {ANSWER}
    (status,) = sidecar.tasks()
    assert status.stops == ()


def test_a_server_that_gives_every_call_one_id_hides_no_loop(caller, task, provider):
    provider.script = lambda request: Call("find_order", {"order": "A17"}, "call_0")
    assert caller(task).run()[0].json()["error"]["code"] == "repeat"


@every_api
def test_a_loop_is_followed_through_a_compaction(caller, task, provider, api):
    provider.script, program = looping, caller(task, api, {"x-opencode-session-id": "s1"})
    program.step(), program.step()
    provider.script = lambda request: "I looked for A17 twice."
    program.history.append({"role": "user", "content": "Summarise the above."})
    summary = program.step()[1]
    provider.script, program.history = looping, [{"role": "user", "content": f"So far: {summary} Go on."}]
    assert program.step()[0].headers["Outrider-Reason"] == "repeat"
    assert judged(task) == [("tool_call", "find_order"), ("tool_result", "find_order")] * 2


@every_api
def test_a_warning_stays_where_it_was_put_even_after_a_restart(own, provider, api):
    sidecar = own()
    orders = iter(["A17", "A17", "B10", "B11", "B12"])
    provider.script, program = (
        lambda request: Call("find_order", {"order": next(orders)}),
        Caller(f"{sidecar.url}/t/a", api),
    )
    for number in range(5):
        if number == 4:
            sidecar.process.restart()
        program.step(lambda arguments: NOT_FOUND if arguments["order"] == "A17" else finding(arguments))
    assert [request.text.count("[Outrider]") for request in provider.requests] == [0, 0, 1, 1, 1]
    for earlier, later in itertools.pairwise(provider.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages
    assert "[Outrider]" not in json.dumps(program.history)
    assert len(judged(sidecar.task("a"))) == 9


@every_api
def test_an_agent_without_function_calling_is_stopped_in_a_loop(caller, task, provider, api):
    provider.script, program = (
        lambda request: "Let me run the tests.\n```bash\npytest -q\n```",
        caller(task, api, has_tools=False),
    )
    while (response := program.step()[0]).is_success:
        program.history.append({"role": "user", "content": "<returncode>1</returncode> 1 failed: test_parse"})
        assert len(provider.requests) < 6
    assert "[Outrider]" in provider.requests[-1].text
    assert response.headers["Outrider-Reason"] == "ping_pong"


def test_short_conversations_with_one_ending_are_no_loop_and_need_no_listed_agents(own, provider):
    sidecar, provider.script = own("agents: [coder]\ntalk: [[coder, coder]]"), lambda request: "Yes."
    for city in ("Paris", "Hanoi", "Lima", "Oslo", "Accra", "Quito", "Cairo"):
        program = Caller(f"{sidecar.url}/t/quiz", prompt=f"Is {city} a capital?", has_tools=False)
        program.step()
        program.history.append({"role": "user", "content": "Are you sure?"})
        assert program.step()[1] == "Yes."
    assert sidecar.task("quiz").status().stops == ()


def test_text_can_be_kept_out_of_the_store(own, provider, tmp_path):
    sidecar, provider.script = own("keep_text: false"), lambda request: Call("find_order", {"order": "zebracall"})
    refused, _ = Caller(f"{sidecar.url}/t/a", prompt="zebraprompt").run(lambda _: "Error: zebraresult")
    assert refused.json()["error"]["code"] == "repeat"
    provider.script, talker = lambda request: "I say zebrareply again.", Caller(sidecar.url, has_tools=False)
    while talker.step()[0].is_success:
        talker.history.append({"role": "user", "content": "And zebraanswer to you."})
    assert len(sidecar.escalations()) == 2
    assert [path.name for path in tmp_path.iterdir() if b"zebra" in path.read_bytes()] == []


def test_workers_that_take_the_same_steps_side_by_side_are_no_loop_but_one_of_them_can_loop(caller, task, provider):
    work = looking_up("B10", "B11")
    provider.script = lambda request: looping(request) if "stuck" in request.text else work(request)
    workers = [caller(task, prompt=f"Do the {name} part.") for name in ("first", "middle", "last", "other")]
    assert [worker.step(finding)[1] for _ in range(3) for worker in workers][-4:] == [ANSWER] * 4
    refused, _ = caller(task, prompt="Get stuck.").run()
    assert "agent sent find_order the same call 3 times" in refused.json()["error"]["message"]


def test_turns_that_a_program_wrote_for_the_model_are_not_judged(caller, task):
    program = caller(task, headers={"x-opencode-session-id": "s"}, has_tools=False)
    for document in "abcdefgh":
        turns = [document, "I have read it.", "Be brief.", "Understood.", "Now summarise it."]
        program.history = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
        assert program.post().is_success
    assert task.status().spent.turns == 0


SAME_STEP, SAME_ANSWER = "Thought: I should run the tests.\nAction: pytest -q", "Observation: 1 failed, test_parse"


def keeping_a_window(program, _):
    program.history = [*program.history, {"role": "user", "content": SAME_ANSWER}][-3:]


def nudging(program, _):
    program.has_tools = True
    program.history.append({"role": "user", "content": "Use a tool."})


def writing_a_scratchpad(program, _):
    program.history = [{"role": "user", "content": f"{program.history[0]['content']}\n{SAME_STEP}\n{SAME_ANSWER}"}]


def leaving_it_with_the_provider(program, response):
    program.fields["previous_response_id"] = response.json()["id"]
    program.history = [{"role": "user", "content": SAME_ANSWER}]


@pytest.mark.parametrize("go_on", [keeping_a_window, nudging, writing_a_scratchpad, leaving_it_with_the_provider])
def test_a_loop_of_text_is_stopped_however_the_history_is_kept(caller, task, provider, go_on):
    provider.script, program = lambda request: SAME_STEP, caller(task, "responses", has_tools=False)
    while (response := program.step()[0]).is_success:
        go_on(program, response)
        assert len(provider.requests) < 15
    assert task.status().state == "suspended"


def test_a_loop_of_calls_is_stopped_when_every_request_is_the_same(caller, task, provider):
    provider.script, program = lambda request: Call("find_order", {"order": "A17"}, "call_0"), caller(task)
    while program.step()[0].is_success:
        program.history[1:] = program.history[-2:]
        assert len(provider.requests) < 15
    assert task.status().state == "suspended"


def test_a_loop_is_followed_though_the_first_message_changes(caller, task, provider):
    provider.script, program = looping, caller(task)
    while program.step()[0].is_success:
        program.history[0] = {"role": "user", "content": f"It is 10:{len(provider.requests):02}. Where is A17?"}
        assert len(provider.requests) < 5
