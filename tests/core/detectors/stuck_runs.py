"""Loops, many of them twins of a healthy run. Each names its reason and the last index at which it may be stopped."""

import itertools
import json

from tests.core.detectors.scripts import FUNCTIONS, NOUNS, call, chat, dialogue, patch, random_id, result, step

STUCK = []


def stuck(reason, by):
    def register(run):
        STUCK.append((run, reason, by))
        return run

    return register


@stuck("repeat", by=2)
def attempt_counter_in_chat(rng):
    yield from (chat("worker", "lead", f"Attempt {number}: the host is unreachable.") for number in range(20))


@stuck("repeat", by=2)
def attempt_counter_in_chinese(rng):
    yield from (chat("worker", "lead", f"第{number}次尝试：连接数据库失败") for number in range(20))


@stuck("repeat", by=2)
def only_case_and_spacing_change(rng):
    yield from (chat("ann", "bob", text) for text in ("Run the build", "run  the BUILD ", "Run the\nbuild"))


@stuck("repeat", by=4)
def durations_and_clock_times(rng):
    for second in range(20):
        yield from step(
            "pytest", f"[2026-01-05 10:00:{second:02}] 2 failed in {rng.random():.2f}s (pid {rng.randrange(9999)})"
        )


@stuck("repeat", by=4)
def drawing_from_a_broken_queue(rng):
    for _ in range(20):
        yield from step("process_next()", f"Error: the queue is locked (request {random_id(rng)})")


@stuck("repeat", by=4)
def retry_counter_in_results(rng):
    for number in range(20):
        yield from step("deploy()", f"Retry {number}/50: image is missing, took {rng.randrange(900)} ms")


@stuck("near_repeat", by=5)
def attempt_counter_in_arguments(rng):
    for number in range(20):
        yield from step(json.dumps({"host": "old", "attempt": number}), "Error: unknown host")


@stuck("near_repeat", by=7)
def offsets_past_the_end(rng):
    for offset in range(500, 2_000, 50):
        yield from step(f"GET /users?offset={offset}&limit=50", json.dumps({"offset": offset, "users": []}))


@stuck("near_repeat", by=5)
def a_query_tweaked_around_its_error(rng):
    for end in range(10):
        yield from step(
            f"SELECT name, city, phone FROM clients ORDER BY {', '.join(NOUNS[: end + 1])}", "Error: no table clients"
        )


@stuck("repeat", by=10)
def only_a_comment_changes_between_tests(rng):
    for noun in NOUNS:
        yield from step(json.dumps({"path": "a.py", "new": f"limit = 30  # maybe the {noun}"}), "Saved.")
        yield from step("pytest", "1 failed")


@stuck("cycle", by=16)
def an_edit_and_its_undoing(rng):
    for value in itertools.islice(itertools.cycle(["True", "False"]), 20):
        yield from step(f"edit(strict={value})", "Saved.")
        yield from step("pytest", f"FAILED test_{'lenient' if value == 'True' else 'strict'}")


@stuck("repeat", by=7)
def new_thoughts_same_call(rng):
    for noun in NOUNS:
        yield chat("agent", "agent", f"Perhaps the {noun} is to blame.")
        yield from step("npm start", "Error: port in use")


@stuck("cycle", by=12)
def the_same_parallel_batch(rng):
    for batch in range(10):
        yield from (call(f"read({name})", call_id=f"{batch}{name}") for name in NOUNS[:3])
        yield from (result(f"text of {name}", call_id=f"{batch}{name}") for name in NOUNS[:3])


@stuck("cycle", by=6)
def handed_round_three_agents(rng):
    for _ in range(10):
        yield chat("sales", "billing", "This one is about a charge.")
        yield chat("billing", "support", "This one is technical.")
        yield chat("support", "sales", "This one is about a plan.")


@stuck("repeat", by=404)
def stuck_after_a_long_healthy_start(rng):
    for name in FUNCTIONS[:200]:
        yield from step(f"edit({name})", "Saved.")
    for _ in range(10):
        yield from step("git push", f"rejected (trace id {random_id(rng)})")


@stuck("repeat", by=6)
def stuck_while_others_talk(rng):
    for name in FUNCTIONS[:20]:
        yield chat("idle", "lead", "Where is the spec?")
        yield from dialogue([f"{name} is done.", f"Then document {name}."], "busy", "lead")


@stuck("near_repeat", by=2)
def reworded_in_english(rng):
    for ending in ("", " again", " now, please", " once more"):
        yield chat("lead", "coder", f"Fix the failing login test in the authentication module{ending}.")


@stuck("near_repeat", by=2)
def reworded_in_chinese(rng):
    for start in ("", "请", "请你再", "麻烦你"):
        yield chat("lead", "coder", f"{start}修复认证模块里失败的登录测试，然后提交代码。")


@stuck("near_repeat", by=2)
def reworded_in_vietnamese(rng):
    for ending in ("", " nhé", " lại đi", " giúp mình"):
        yield chat("lead", "coder", f"Sửa bài kiểm thử đăng nhập bị hỏng trong mô-đun xác thực{ending}.")


@stuck("near_repeat", by=2)
def repunctuated_in_russian(rng):
    for ending in (".", "!", "!!", "..."):
        yield chat("lead", "coder", f"Исправь падающий тест входа в модуле авторизации{ending}")


@stuck("ping_pong", by=7)
def ping_pong_in_chinese(rng):
    for noun in NOUNS:
        yield from dialogue([patch(f"关于 {noun} 的说明"), "驳回：超时设置仍然不正确。"], "coder", "reviewer")


@stuck("ping_pong", by=7)
def ping_pong_in_vietnamese(rng):
    for noun in NOUNS:
        yield from dialogue([patch(f"ghi chú {noun}"), "Từ chối: thời gian chờ vẫn sai."], "coder", "reviewer")


@stuck("polling_deadline", by=124)
def polling_for_ever(rng):
    for minute in range(100):
        yield from step("job_status(17)", f"running for {minute} minutes", polling=True, at=60.0 * minute)


@stuck("polling_deadline", by=160)
def throttled_for_ever(rng):
    for attempt in range(100):
        yield from step("fetch()", "429 Too Many Requests", at=100.0 * attempt)
        yield from step(f"sleep {attempt}", "", at=100.0 * attempt)
