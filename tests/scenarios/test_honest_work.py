from tests.support import PLENTY

JOBS = ["billing", "search", "login", "export", "avatar", "refunds", "alerts", "backup", "invoices", "themes"]


def use(agent, tool, arguments, result, **options):
    return [agent.tool_call(tool, arguments, **options), agent.tool_result(tool, result)]


def objections(verdicts):
    return [verdict.refusal or verdict.warnings for verdict in verdicts if verdict.refusal or verdict.warnings]


def test_paging_through_a_file_is_allowed(sidecar):
    agent = sidecar.open_task(**PLENTY).agent("reader")
    lines = [f"    total += prices[{number}]" for number in range(1_200)]
    verdicts = []

    for start in range(0, 1_200, 40):
        page = "\n".join(lines[start : start + 40])
        verdicts += use(agent, "read", {"path": "sums.py", "offset": start, "limit": 40}, page)

    assert (len(verdicts), objections(verdicts)) == (60, [])


def test_declared_polling_is_allowed(sidecar):
    agent = sidecar.open_task(**PLENTY).agent("watcher")
    verdicts = []

    for state in ["running"] * 9 + ["finished"]:
        verdicts += use(agent, "job_status", {"job": "nightly"}, state, polling=True)

    assert objections(verdicts) == []


def test_reading_a_work_list_that_teammates_change_is_allowed(sidecar):
    task = sidecar.open_task(**PLENTY, inputs={"todo": JOBS})
    lead, teammate = task.agent("lead"), task.agent("teammate")
    verdicts = []

    for _ in JOBS:
        verdicts += use(lead, "todo_list", {}, lead.board.get("todo").value)
        teammate.board.update("todo", lambda jobs: jobs[1:])

    assert all(verdicts)


def test_editing_and_testing_until_the_failures_are_gone_is_allowed(sidecar):
    agent = sidecar.open_task(**PLENTY).agent("coder")
    verdicts = []

    for failures in range(7, -1, -1):
        verdicts += use(agent, "edit", {"path": f"{JOBS[failures]}.py", "new": f"check_{JOBS[failures]}()"}, "ok")
        verdicts += use(agent, "shell", "pytest -q", f"{failures} failed, {7 - failures} passed in 1.{failures}s")

    assert objections(verdicts) == []


def test_one_message_about_a_really_changed_board_value_is_no_repeat(sidecar):
    writer = sidecar.open_task(**PLENTY).agent("writer")
    verdicts = []

    for job in JOBS:
        writer.board.put("draft", f"This chapter explains how {job} works.", overwrite=True)
        verdicts.append(writer.send("editor", "The draft is ready on the board."))

    assert objections(verdicts) == []


def test_a_board_value_with_only_a_new_time_excuses_no_repeat(sidecar):
    writer = sidecar.open_task(**PLENTY).agent("writer")
    reasons = []

    for minute in range(4):
        writer.board.put("draft", {"text": "Chapter one.", "saved": f"2026-03-01T09:0{minute}:00Z"}, overwrite=True)
        reasons.append(writer.send("editor", "The draft is ready on the board.").reason)

    assert "repeat" in reasons
