import pytest

from outrider_core.detectors import judge, observe_board
from outrider_core.detectors.features import RESULT_NOISE, outcome_of, read
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.similarity import unit
from tests.core.detectors.scripts import DEFAULTS, NOUNS, PEOPLE, call, chat, play, result, step

PARAPHRASES = ["Is the report ready?", "Have you finished that write-up?", "Any news on the document?", "Done writing?"]
PING = chat("ann", "bob", "Where is the report?")


@pytest.mark.parametrize("repeats", [2, 3, 5, 150])
@pytest.mark.parametrize("message", [PING, call("ls"), chat("ann", "ann", "Hmm, the report."), chat("ann", "bob", "")])
def test_an_exact_repeat_is_warned_once_and_then_refused(message, repeats):
    played = play([message] * 200, LoopSettings(repeats=repeats))
    assert (played.stopped_at, played.stop.reason, played.stop.count) == (repeats - 1, "repeat", repeats)
    assert list(played.warnings) == ([repeats - 2] if repeats > 2 else [])


def test_repeats_are_counted_by_sender_and_recipient():
    assert play(chat("lead", name, "Please stand by.") for name in PEOPLE).stop is None
    assert play(chat(name, "lead", "Standing by.") for name in PEOPLE).stop is None


@pytest.mark.parametrize("period", range(2, 17))
def test_a_cycle_of_calls_is_stopped_as_its_third_lap_begins(period):
    played = play([message for noun in NOUNS[:period] for message in step(f"cat {noun}", noun)] * 4)
    assert (played.stopped_at, played.stop.reason, played.stop.period) == (4 * period, "cycle", period)
    assert played.warnings[4 * period - 2].reason == "cycle"


@pytest.mark.parametrize("size", [2, 3, 5, 16])
def test_a_ring_of_agents_is_named_whole(size):
    played = play(
        [chat(PEOPLE[at], PEOPLE[(at + 1) % size], f"Over to you, about the {NOUNS[at]}.") for at in range(size)] * 4
    )
    assert (played.stopped_at, played.stop.reason, played.stop.period) == (2 * size, "cycle", size)
    assert sorted(played.stop.agents) == PEOPLE[:size]


def test_progress_clears_only_those_who_made_or_received_it():
    news = [f"The {noun} is ready." for noun in NOUNS[:5]]
    assert play(message for text in news for message in (PING, chat("cy", "bob", text))).stopped_at == 4
    assert play(message for text in news for message in (PING, chat("cy", "ann", text))).stop is None
    assert play(message for text in news for message in (PING, chat("cy", "all", text, broadcast=True))).stop is None


def test_a_really_changed_board_value_is_progress():
    def stops_with(values):
        conversation = play([]).conversation
        for value in values:
            finding, observation = judge(conversation, PING, DEFAULTS)
            if finding and finding.stop:
                return True
            conversation.apply(observation)
            if change := observe_board(conversation, "ann", "draft", value.encode()):
                conversation.apply(change)
        return False

    assert not stops_with(NOUNS)
    assert stops_with(f'{{"text": "same", "updated_at": "10:00:{second:02}"}}' for second in range(9))


def test_results_are_paired_by_call_id():
    script = []
    for number in range(5):
        script += [call("build", call_id=f"a{number}"), call(f"fix({NOUNS[number]})", call_id=f"b{number}")]
        script += [result("no", call_id=f"b{number}", failed=True), result("Error: broken", call_id=f"a{number}")]
    assert play(script).stop.excerpts[-1].text == "build"


@pytest.mark.parametrize(("failed", "stops"), [(True, True), (False, False), (None, False)])
def test_the_callers_flag_decides_whether_a_call_worked(failed, stops):
    script = [m for noun in NOUNS for m in (*step(f"{noun}()", "Hm.", failed=failed), *step("status()", "idle"))]
    assert (play(script).stop is not None) == stops


def test_a_fruitless_search_is_warned_of_and_in_the_end_stopped():
    played = play(message for noun in NOUNS for message in step(f"search({noun})", "No results."))
    assert (played.stopped_at, played.stop.summary) == (19, "9 calls from agent have shown it nothing new")
    assert "found nothing" in next(iter(played.warnings.values())).summary


def test_a_wait_is_warned_and_then_stopped_at_its_deadline():
    polls = [message for second in range(20) for message in step("status()", "busy", polling=True, at=float(second))]
    played = play(polls, LoopSettings(polling_deadline=10))
    assert (played.stopped_at, played.stop.reason, list(played.warnings)) == (22, "polling_deadline", [16, 18, 20])


def test_a_changed_answer_renews_the_deadline():
    polls = [m for second in range(99) for m in step("status()", f"{second // 5}%", polling=True, at=float(second))]
    assert play(polls, LoopSettings(polling_deadline=10)).stop is None


def test_supplied_vectors_see_through_rewording():
    played = play(chat("ann", "bob", text, vector=unit([1, 0.05 * turn, 0])) for turn, text in enumerate(PARAPHRASES))
    assert (played.stopped_at, played.stop.reason, list(played.warnings)) == (2, "near_repeat", [1])
    assert played.stop.similarity > 0.95


@pytest.mark.parametrize(
    "vectors",
    [
        [None] * 4,
        [unit([1] * size) for size in (2, 3, 4, 5)],
        [unit([1, 0]), unit([1, 1]), unit([0, 1]), unit([-1, 1])],
    ],
    ids=["missing", "mixed", "far apart"],
)
def test_other_vectors_leave_paraphrases_alone(vectors):
    assert (
        play(chat("ann", "bob", text, vector=vector) for text, vector in zip(PARAPHRASES, vectors, strict=True)).stop
        is None
    )


def test_mixed_vectors_fall_back_to_the_built_in_ones():
    texts = [f"Fix the failing login test in the auth module{ending}" for ending in ("", " again", " now")]
    vectors = [unit([1, 0]), None, unit([1, 0, 0])]
    assert (
        play(chat("a", "b", text, vector=vector) for text, vector in zip(texts, vectors, strict=True)).stopped_at == 2
    )


@pytest.mark.parametrize(
    "template", ["{} batches remain", "Send these: " + ", ".join(NOUNS * 2) + " to {}"], ids=["number", "name"]
)
def test_a_model_does_not_merge_the_items_of_a_batch(template):
    items = range(16) if template.startswith("{") else PEOPLE
    assert play(chat("ann", "bob", template.format(item), vector=unit([1, 0])) for item in items).stop is None


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("", "ok"),
        ('{"ok": true, "error": null}', "ok"),
        ('{"errors": []}', "ok"),
        ("12 passed, 0 failed", "ok"),
        ("word " * 40 + "error", "ok"),
        ("Traceback (most recent call last):", "failed"),
        ("409 Conflict", "failed"),
        ("执行失败", "failed"),
        ("Không tìm thấy tệp", "not_found"),
        ('{"page": 9, "items": []}', "exhausted"),
        ("Error: rate_limit_exceeded", "throttled"),
    ],
)
def test_an_outcome_is_judged_from_the_result(text, outcome):
    assert outcome_of(read(text, RESULT_NOISE), None) == outcome
