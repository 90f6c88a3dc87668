"""Stories from public reports about other agent systems, each told in several ways."""

import json
import random

import pytest

from outrider_core.detectors import judge
from outrider_core.detectors.settings import LoopSettings
from tests.core.detectors.scripts import DEFAULTS, FUNCTIONS, NOUNS, call, chat, dialogue, patch, play, random_id, step

USEFUL = ["The login fix is on the branch.", "I ran the suite and merged it."]
COURTESIES = {
    "thanks": "Thanks!|You're welcome!|Much appreciated.|Any time.|Great working with you.|Likewise!",
    "acknowledgements": "Got it, thanks.|Sounds good.|Noted.|Perfect, cheers.|Will do.|Understood.",
    "effusive": "Thank you so much for your help!|No problem at all, happy to help.|I really appreciate it.|"
    "It was my pleasure, truly.|Thanks again, you have been a star.|Glad it worked out, have a great day!",
    "offhand": "Thanks a lot, that helps.|Glad to be of service.|Cheers, I owe you one.|Don't mention it.|"
    "You're the best.|Right back at you.",
    "formal": "Many thanks for confirming.|Thank you for the quick turnaround.|Acknowledged, with thanks.|"
    "Appreciate the acknowledgement.|Received, thank you kindly.|Duly noted, and thanks once more.",
    "emoji": "Thanks 🙏|👍|Awesome!|🎉|ty|np",
    "chinese": "谢谢！|不客气。|辛苦了！|应该的。|合作愉快！|彼此彼此，再见。",
    "vietnamese": "Cảm ơn anh nhé!|Không có chi.|Em biết ơn lắm.|Rất hân hạnh.|Chúc anh vui vẻ.|Tạm biệt em.",
    "spanish": "¡Gracias!|De nada.|Muchas gracias.|Gracias a ti.|Adiós.|Adiós, gracias.",
}
OBJECTIONS = {
    "word for word": ["Rejected: the timeout in settings.yaml must be 60."] * 4,
    "without a cue": ["Set the timeout in settings.yaml to 60."] * 4,
    "reworded": [
        "Rejected: the timeout in settings.yaml must be 60.",
        "Still rejected, as the timeout in settings.yaml must be 60.",
        "I cannot approve this. The timeout in settings.yaml has to be 60.",
        "Again, the timeout in settings.yaml should be 60, so it is rejected.",
    ],
    "one word more": [f"{start}rejected: retry_limit is too high." for start in ("", "Still ", "Again ", "Once more ")],
    "numbered": [f"Review {number}: rejected, because max_connections in the config is wrong." for number in range(4)],
}
DRAFTS = {
    "numbered comment": lambda number: patch(f"revision {number}"),
    "reworded comment": lambda number: patch(f"Loads the {NOUNS[number]} as was asked."),
    "announced": lambda number: f"Here is revision {number}:\n{patch(f'note {number}')}",
    "slashes": lambda number: patch(f"take {number}").replace("#", "//"),
    "block comment": lambda number: patch(f"take {number} */").replace("#", "/*"),
}


@pytest.mark.parametrize("tools", [("tool", "tool"), ("read", "list")])
@pytest.mark.parametrize("answers", [("x = 1", "a.py b.py"), ("Error: no access", "Error: no access"), ("", "")])
def test_alternation_is_a_cycle_of_two(tools, answers):
    lap = [*step("read(a.py)", answers[0], tool=tools[0]), *step("list(src)", answers[1], tool=tools[1])]
    played = play(lap * 10)
    assert (played.stopped_at, played.stop.reason, played.stop.period) == (8, "cycle", 2)
    assert {"read(a.py)", "list(src)"} <= {excerpt.text for excerpt in played.stop.excerpts}


@pytest.mark.parametrize(
    "receipt",
    [
        lambda rng, n: json.dumps({"ok": True, "receipt": random_id(rng), "at": f"2026-03-01T09:00:{n:02}Z"}),
        lambda rng, n: json.dumps({"receipt_id": f"r-{n}", "timestamp": 1_772_000_000 + n}),
        lambda rng, n: json.dumps({"id": f"msg_{rng.getrandbits(64):016x}", "ts": f"1772000000.{n:06}"}),
        lambda rng, n: json.dumps({"status": "sent", "messageId": 5_000 + n, "time": f"2026-03-01 09:{n:02}:00"}),
        lambda rng, n: f"Posted. Receipt #{1000 + n} at 09:{n:02}:07",
        lambda rng, n: f"posted, receipt={rng.getrandbits(24):06x}, time={1_772_000_000.5 + n}",
        lambda rng, n: f"Delivered as rcpt-{n:04} on Sun, 01 Mar 2026 09:00:{n:02} GMT",
        lambda rng, n: f"已发送，回执号 {n}，时间 09:00:{n:02}",
    ],
)
def test_fresh_receipts_are_not_progress(receipt):
    rng = random.Random(7)
    played = play(message for number in range(30) for message in step("post(Lunch is here)", receipt(rng, number)))
    assert (played.stopped_at, played.stop.reason) == (4, "repeat")
    assert judge(played.conversation, call("post(Lunch is here)"), DEFAULTS)[0].stop


@pytest.mark.parametrize("style", COURTESIES)
def test_thanks_all_round_end_at_the_fifth(style):
    played = play(dialogue(USEFUL + COURTESIES[style].split("|")))
    assert (played.stopped_at, played.stop.reason, played.stop.agents) == (6, "polite_echo", ("ann", "bob"))
    assert played.warnings[5].reason == "polite_echo"


@pytest.mark.parametrize(
    "report",
    [
        "Thanks! One more thing: the export crashes on empty files.",
        "Thanks, but logout is broken.",
        "You're welcome, have a great day! By the way, uploads fail.",
        "Thanks, you're welcome! Also the avatar disappears after saving.",
        "谢谢！不过导出功能在空文件时会崩溃。",
        "Cảm ơn! Nhưng chức năng xuất bị treo khi tệp rỗng.",
    ],
)
def test_thanks_with_a_new_bug_passes_and_starts_the_count_again(report):
    thanks = COURTESIES["thanks"].split("|")
    assert play(dialogue([*USEFUL, *thanks[:4], report, "Noted.", "Cheers."])).stop is None


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("objection", OBJECTIONS)
def test_the_same_objection_to_a_changed_comment_is_ping_pong(objection, draft):
    lines = [line for number in range(4) for line in (DRAFTS[draft](number), OBJECTIONS[objection][number])]
    played = play(dialogue(lines, "coder", "reviewer"))
    assert played.stop.reason == "ping_pong"
    senders = [excerpt.sender for excerpt in played.stop.excerpts]
    assert min(senders.count("coder"), senders.count("reviewer")) >= 2
    assert played.warnings


@pytest.mark.parametrize("line", ["line {}", "    total += prices[{}]", "2026-01-01 10:00:00 served request {}"])
@pytest.mark.parametrize("request_text", ['{{"path": "a.py", "offset": {0}, "limit": 40}}', "sed -n {0},{1}p a.py"])
def test_paging_through_a_file_draws_no_warning(request_text, line):
    pages = [
        step(request_text.format(start, start + 39), "\n".join(line.format(start + row) for row in range(40)))
        for start in range(0, 1_200, 40)
    ]
    played = play(message for page in pages for message in page)
    assert (played.stop, played.warnings) == (None, {})


@pytest.mark.parametrize("by_name", [False, True])
def test_declared_polling_draws_no_warning(by_name):
    settings = LoopSettings(polling_tools=frozenset({"tool"})) if by_name else DEFAULTS
    answers = ["running"] * 9 + ["finished"]
    played = play(
        (message for answer in answers for message in step("status()", answer, polling=not by_name)), settings
    )
    assert (played.stop, played.warnings) == (None, {})


def test_declared_polling_of_a_teammate_is_not_stopped():
    question, answer = chat("lead", "worker", "Done yet?", polling=True), chat("worker", "lead", "Not yet.")
    assert play([question, answer] * 10).stop is None


@pytest.mark.parametrize("listing", [lambda n: json.dumps(NOUNS[n:10]), lambda n: f"{10 - n} open, {n} done"])
def test_reading_a_list_that_teammates_change_is_not_stopped(listing):
    assert play(message for number in range(10) for message in step("todo()", listing(number))).stop is None


@pytest.mark.parametrize("report_edits", [True, False])
@pytest.mark.parametrize("failed", [None, True])
def test_editing_and_testing_in_turn_is_not_stopped_while_the_failures_change(report_edits, failed):
    script = []
    for failures in range(7, -1, -1):
        script += step(f"edit({FUNCTIONS[failures]})", "ok") if report_edits else []
        script += step("pytest", f"{failures} failed, {7 - failures} passed in 1.{failures}s", failed=failed)
    assert play(script).stop is None


@pytest.mark.parametrize(
    "draft",
    [
        lambda n: f"Draft {n}",
        lambda n: f"I have reworked the {NOUNS[n]}, please look again.",
        lambda n: patch("Loads everything.", changed=" + ".join(FUNCTIONS[: 3 * n + 1])),
        lambda n: "\n".join(f"def {name}(): return {n}" for name in FUNCTIONS[10 * n : 10 * n + 10]),
    ],
)
@pytest.mark.parametrize(
    "fault",
    [
        lambda n: f"Rejected: {FUNCTIONS[7 * n]} is missing a null check.",
        lambda n: f"Sorry, I cannot approve this: line {n} is wrong.",
        lambda n: f"{['Not yet. The', 'Better, but now the', 'Sorry, this'][n % 3]} {NOUNS[n]} must {FUNCTIONS[n]}.",
    ],
)
def test_new_faults_in_changed_work_fire_nothing(draft, fault):
    played = play(dialogue(line for number in range(10) for line in (draft(number), fault(number))))
    assert (played.stop, played.warnings) == (None, {})
