"""Long runs of honest work that look repetitive. Each function takes a seeded generator and yields messages."""

import itertools
import json

from tests.core.detectors.scripts import (
    FUNCTIONS,
    NOUNS,
    PEOPLE,
    VERBS,
    call,
    chat,
    dialogue,
    patch,
    random_id,
    result,
    step,
)

HEALTHY = []


def healthy(run):
    HEALTHY.append(run)
    return run


@healthy
def numbered_messages(rng):
    for template in (
        "message {}",
        "result for item {}",
        "turn {}",
        "{}",
        "第{}条消息",
        "tin nhắn số {}",
        "Thanks for {}!",
    ):
        yield from (chat("ann", "bob", template.format(number)) for number in range(300))


@healthy
def numbered_dialogue(rng):
    yield from dialogue(f"turn {number}" for number in range(400))
    yield from dialogue(line for number in range(200) for line in (f"Please check order {number}.", "OK, thanks!"))


@healthy
def shared_long_start(rng):
    start = " ".join(rng.choices(NOUNS + VERBS + ["the", "of", "and"], k=13_000))
    endings = ["Now rename it.", "Could you write the docs as well?", "Ship this.", "Is it thread safe?", *PEOPLE]
    for ending in endings:
        yield chat("ann", "bob", f"{start} {ending}")
        yield chat("bob", "ann", "Done.")


@healthy
def template_with_one_name(rng):
    for name, noun in itertools.product(PEOPLE, NOUNS[:6]):
        yield chat(
            "lead", "mailer", f"Please write to {name} and explain, briefly and kindly, why the {noun} was late."
        )
        yield chat("mailer", "lead", "Your request has been queued, and the letter will leave with the evening post.")


@healthy
def grading_against_a_long_rubric(rng):
    rubric = "Mark the answer below.\n" + "\n".join(
        f"- It should {verb} the {noun}." for verb, noun in zip(VERBS, NOUNS, strict=False)
    )
    for name in FUNCTIONS[:100]:
        yield chat("teacher", "grader", f"{rubric}\nAnswer: {rng.choice(['I would call', 'use', 'it is'])} {name}")
        yield chat("grader", "teacher", rng.choice(["Incorrect.", "Incorrect.", "Rejected: not what was asked."]))


@healthy
def every_claim_rejected(rng):
    for _ in range(100):
        claim = f"Claim by {rng.choice(PEOPLE)} for {rng.randrange(10_000)} euros, no receipt. May I pay it?"
        yield from dialogue([claim, "Sorry, I cannot approve a claim without a receipt."], "clerk", "auditor")


@healthy
def answers_after_a_burst(rng):
    for burst in range(5):
        yield from (
            chat("feed", "judge", f"Transfer {burst}-{number} of {rng.randrange(999)} USD") for number in range(40)
        )
        yield from (chat("judge", "feed", "Cleared.") for _ in range(40))


@healthy
def growing_and_shrinking_lists(rng):
    yield from (chat("worker", "lead", f"Finished so far: {', '.join(NOUNS[:end])}") for end in range(1, 30))
    yield from (chat("worker", "lead", f"Still to do: {', '.join(NOUNS[start:])}") for start in range(30))


@healthy
def same_prompt_new_answers(rng):
    for name in FUNCTIONS[:150]:
        yield from dialogue(["Continue.", f"I have now finished {name}, and all of its tests pass."], "lead", "worker")


@healthy
def polite_translation(rng):
    for noun, verb in itertools.product(NOUNS, VERBS[:3]):
        request = f"Great, thank you! Next, please translate: {verb} the {noun}."
        yield from dialogue([request, f"Sure, happy to help! It is: {verb[::-1]} {noun[::-1]}."])


@healthy
def chinese_batch(rng):
    for city, goods in itertools.product(
        ["北京", "上海", "广州", "成都", "西安", "杭州"], ["茶叶", "丝绸", "瓷器", "大米"]
    ):
        yield from dialogue([f"请把这一批{goods}尽快发往{city}的仓库，谢谢。", "好的，收到。"])


@healthy
def vietnamese_batch(rng):
    for city, goods in itertools.product(["Huế", "Hà Nội", "Cần Thơ", "Vinh"], ["cà phê", "gạo", "hạt điều", "trà"]):
        yield from dialogue([f"Vui lòng chuyển lô {goods} đến kho ở {city} nhé, cảm ơn.", "Vâng, đã rõ."])


@healthy
def batches_in_unlisted_languages(rng):
    for template in ("Отправь заказ клиенту {} сегодня", "注文を{}さんに送ってください", "أرسل الطلب إلى {} اليوم"):
        yield from (chat("ann", "bob", template.format(name)) for name in PEOPLE)
    yield from (chat("ann", "bob", f"الطلب رقم {digit}") for digit in "٠١٢٣٤٥٦٧٨٩")


@healthy
def supervisor_with_many_workers(rng):
    for number in range(60):
        for worker in PEOPLE[:5]:
            yield from dialogue([f"Shard {number} is indexed.", "Thanks, carry on."], worker, "lead")


@healthy
def pipeline_of_three(rng):
    for name in FUNCTIONS[:100]:
        yield chat("planner", "coder", f"Implement {name}.")
        yield chat("coder", "tester", "Ready for testing.")
        yield from step("pytest -q", f"all green in {rng.random():.2f}s", "tester")
        yield chat("tester", "planner", "All tests pass.")


@healthy
def speaker_selection(rng):
    for name in FUNCTIONS[:60]:
        speaker = rng.choice(PEOPLE[:3])
        yield from dialogue(["Who should speak next?", speaker], "host", "chooser")
        yield chat(speaker, "group", f"I suggest that we look at {name}.", broadcast=True)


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
    for name in FUNCTIONS[:60]:
        yield from step(f"grep -rn --include=*.py {name} src/legacy", "No matches found.")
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
