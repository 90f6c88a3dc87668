"""Long runs of honest tool use that look repetitive. Each function takes a seeded generator and yields messages."""

import itertools
import json

from tests.core.detectors.scripts import (
    FUNCTIONS,
    NOUNS,
    PEOPLE,
    call,
    chat,
    dialogue,
    patch,
    random_id,
    result,
    step,
)

HEALTHY_TOOLS = []


def healthy(run):
    HEALTHY_TOOLS.append(run)
    return run


@healthy
def migrations(rng):
    for number in range(120):
        yield from step(f"migrate up {number:04}", "")
        yield from step("migrate check", "Schema is consistent.")
        yield from step("git commit -am migrate", f"[main {rng.getrandbits(28):07x}] migrate")


@healthy
def silent_shell_work(rng):
    path = "src/application/services"
    for noun in NOUNS[:10]:
        path += f"/{noun}"
        yield from step(f"mkdir {path}", "")
    for _ in range(10):
        yield from step(f"rmdir {path}", "")
        path = path.rpartition("/")[0]
    for name in FUNCTIONS[:100]:
        yield from step(f"mv old/{name}.py new/{name}.py", "")


@healthy
def a_file_that_grows(rng):
    for end in range(1, 30):
        yield from step(json.dumps({"path": "notes.md", "text": "\n".join(NOUNS[:end])}), "Saved.")


@healthy
def notes_that_are_headings(rng):
    for name in PEOPLE:
        yield from step(json.dumps({"note": f"# Meeting with {name}"}), "Saved.")


@healthy
def coordinates(rng):
    for x, y in itertools.product(range(12), repeat=2):
        yield from step(json.dumps({"action": "paint", "x": x, "y": y}), "ok")


@healthy
def lookups_that_mostly_find_nothing(rng):
    for number in range(100):
        yield from step(json.dumps({"list": "violations", "customer": 7_000 + number}), "[]")
    yield from step("list_deprecated()", " ".join(FUNCTIONS[:60]))
    for name in FUNCTIONS[:60]:
        yield from step(f"grep -rn --include=*.py {name} src/legacy", "No matches found.")
    yield chat("lead", "agent", f"Look these up: {', '.join(PEOPLE)}")
    for name in PEOPLE:
        yield from step(json.dumps({"directory": "employees", "name": name}), "Error 404: user not found")


@healthy
def a_batch_with_a_bad_stretch(rng):
    for number in range(100):
        answer = "Error: permission denied" if 40 <= number < 60 else "deleted"
        yield from step(f"delete_object(bucket='archive', key='scan-{number}.pdf')", answer)
        yield from step("refresh_index()", "done")


@healthy
def a_search_that_broadens(rng):
    words = ["overdue", "supplier", "invoice", "march", "berlin", "office", "paper"]
    for end in range(len(words), 1, -1):
        yield from step(f"search({' '.join(words[:end])})", "No results.")
    yield from step("search(overdue)", "INV-204 Paper and toner")


@healthy
def draining_a_queue(rng):
    for left in range(150, 0, -1):
        yield from step("process_next()", f"Done in {rng.randrange(900)} ms, {left} left")
    for _ in range(100):
        job = random_id(rng)
        yield from step("claim()", json.dumps({"job": job}))
        yield from step(f"finish({job})", "ok")


@healthy
def only_the_id_of_the_next_item_changes(rng):
    for _ in range(100):
        yield from step("process_next()", f"Processed {random_id(rng)} in {rng.randrange(900)} ms")


@healthy
def a_countdown_in_minutes(rng):
    for minutes in range(30, 0, -1):
        yield from step("restore_status()", f"Restoring, {minutes} minutes remaining")


@healthy
def same_call_returns_rows(rng):
    for number in range(100):
        yield from step("cursor.fetchone()", json.dumps({"id": number, "state": "open"}))
    for _ in range(50):
        yield from step("cursor.fetchmany()", json.dumps([random_id(rng) for _ in range(10)]))


@healthy
def cursor_paging(rng):
    for page in range(100):
        yield from step(json.dumps({"page": page}), json.dumps({"rows": [rng.random()], "errors": []}))
    for page in range(100):
        yield from step(json.dumps({"action": "rotate", "page": page}), json.dumps({"ok": True, "warnings": []}))


@healthy
def backoff(rng):
    for refusal in (
        "HTTP 429",
        "Error: rate limit exceeded",
        "503 Service Unavailable",
        "请求过于频繁",
        "Quá nhiều yêu cầu",
    ):
        for attempt in range(8):
            yield from step(f"fetch({refusal[:3]})", refusal, at=2.0**attempt)
        yield from step(f"fetch({refusal[:3]})", f"{rng.random()}")


@healthy
def retries_with_pauses(rng):
    for attempt in range(10):
        yield from step("curl localhost:8080/health", "curl: (7) Failed to connect")
        yield chat("agent", "agent", "The server is not up yet, so I will give it a moment.")
        yield from step(json.dumps({"seconds": 2**attempt}), "", tool="wait")
    yield from step("curl localhost:8080/health", "healthy")


@healthy
def declared_polling_with_reports(rng):
    for minute in range(45):
        yield from step("job_status(17)", "running", polling=True, at=60.0 * minute)
        yield chat("agent", "lead", "The job is still running.", at=60.0 * minute)


@healthy
def parallel_calls_with_ids(rng):
    for batch in range(30):
        calls = {f"{batch}-{slot}": f"edit({FUNCTIONS[batch * 4 + slot]})" for slot in range(4)} | {
            f"{batch}": "status()"
        }
        yield from (call(calls[id], call_id=id) for id in rng.sample(list(calls), 5))
        yield from (result("ok", call_id=id) for id in rng.sample(list(calls), 5))


@healthy
def wide_parallel_calls_without_ids(rng):
    for batch in range(5):
        yield from (call(f"lint({name})") for name in FUNCTIONS[batch * 50 : batch * 50 + 50])
        yield from (result(rng.choice(["clean", "error: unused import"])) for _ in range(50))


@healthy
def only_calls_are_reported(rng):
    for name in FUNCTIONS[:100]:
        yield from (call(f"edit({name})"), call("pytest"))


@healthy
def only_results_are_reported(rng):
    yield from (result("ok") for _ in range(100))


@healthy
def failed_fixes_in_a_whole_file(rng):
    for noun in NOUNS[:8]:
        yield from step(f"write(build.py, {patch('Loads everything.', changed=noun)})", "Saved.")
        yield from step("pytest", "FAILED test_build - AssertionError")


@healthy
def real_fixes_meet_the_same_failure(rng):
    for noun in NOUNS[:8]:
        yield from dialogue([patch("Loads everything.", changed=noun), "test_build still fails."], "coder", "tester")


@healthy
def teammate_fixes_while_tester_reruns(rng):
    for name in FUNCTIONS[:30]:
        yield chat("coder", "tester", f"I rewrote {name}; try now.")
        yield from step("make test", "1 failed", "tester")
        yield chat("tester", "coder", "It still fails.")


@healthy
def rereading_once_after_compaction(rng):
    for batch in range(8):
        for name in 2 * FUNCTIONS[batch * 10 : batch * 10 + 10]:
            yield from step(f"cat {name}.py", f"def {name}(): ...")


@healthy
def interviews(rng):
    for name in PEOPLE:
        yield from dialogue(["What is your name?", name, "May we record this?", "Yes.", "Thank you, goodbye.", "Bye!"])


@healthy
def a_long_confirmation_of_each_edit(rng):
    confirmation = (
        "File updated. Please review the changes and make sure that they are correct, and edit the file again if not."
    )
    for name in FUNCTIONS[:100]:
        arguments = ", ".join(rng.sample(NOUNS, rng.randint(1, 4)))
        yield from step(f"edit app.py: def {name}({arguments})", confirmation)
        yield from step("ruff check app.py", "All checks passed!")


@healthy
def creating_different_records(rng):
    for number, (name, noun) in enumerate(itertools.product(PEOPLE, NOUNS[:8])):
        yield from step(f"create_ticket(owner={name}, topic={noun})", json.dumps({"id": number}))
        yield from step(f"close_ticket({number})", "204 No Content")


@healthy
def a_flaky_batch_with_one_retry_each(rng):
    for name in FUNCTIONS[:100]:
        if rng.random() < 0.5:
            yield from step(f"upload({name})", "Error: connection reset")
            yield chat("agent", "lead", "That upload failed, so I am trying it again.")
        yield from step(f"upload({name})", "ok")


@healthy
def bisecting(rng):
    for _ in range(60):
        yield from step(f"git checkout {rng.getrandbits(28):07x}", "")
        yield from step("make test", rng.choice(["Error 1", "Error 1", "passed"]))


@healthy
def tagging_from_a_small_vocabulary(rng):
    for number in range(150):
        tags = rng.sample(NOUNS[:5], rng.randint(1, 4))
        yield from step(json.dumps({"photo": number, "tags": tags}), "Error: read-only" if number < 9 else "ok")
