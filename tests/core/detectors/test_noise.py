"""Values that change without meaning anything, and repetition that is honest."""

import json
import random

import pytest

from tests.core.detectors.scripts import FUNCTIONS, NOUNS, PEOPLE, call, play, result, step

SOURCE = [f"{number}| def {name}(config):" for number, name in enumerate(FUNCTIONS)]


def stop_of(steps):
    return play(message for one in steps for message in one)


def test_a_line_that_every_result_changes_is_learnt_from_the_run():
    def framed(text):
        return f"Slice {rng.randrange(999)}\nExit code: 1\nOutput:\n{text}"

    rng = random.Random(1)
    start = [step(f"cat {noun}", framed(noun)) for noun in NOUNS[:4]]
    assert stop_of([*start, *(step("make", framed("no rule")) for _ in range(20))]).stopped_at == 2 * (4 + 6)
    assert stop_of(step("make", framed("no rule")) for _ in range(20)).stop is None  # it may be a count of progress


def test_a_counter_in_the_footer_of_a_page_is_no_news():
    page = "\n".join(SOURCE[:30])
    assert stop_of(step("read(a.py)", f"{page}\n[read {n} times]") for n in range(20)).stopped_at == 12


def test_elements_that_are_numbered_afresh_make_no_call_new():
    def lap(n):
        page = f"- dialog Delete this file [id=n{n}]\n- alert: the file is in use\n- button Delete it [id=n{n + 1}]"
        return [*step("{}", page, tool="snapshot"), *step(f'{{"id": "n{n + 1}"}}', "Done", tool="click")]

    assert stop_of(lap(n) for n in range(10, 200, 7)).stop.reason == "cycle"


def test_jittered_positions_are_one_call_and_a_sweep_is_not():
    def click(x, y):
        return step(json.dumps({"x": x, "y": y}), "The window did not change at all after this.", tool="mouse")

    rng = random.Random(2)
    assert stop_of(click(400 + rng.randrange(8), 300 + rng.randrange(8)) for _ in range(30)).stopped_at < 24
    assert stop_of(click(400 + n, 300 + n) for n in range(30)).stop is None


@pytest.mark.parametrize("is_new", [False, True])
def test_windows_on_a_file_are_stopped_once_they_show_only_what_was_seen(is_new):
    starts = range(0, 280, 14) if is_new else [0, *random.Random(3).sample(range(1, 40), 19)]
    windows = ((start, start + 14 if is_new or start else 60) for start in starts)
    played = stop_of(step(f"read(a.py, {start}, {end})", "\n".join(SOURCE[start:end])) for start, end in windows)
    assert played.stopped_at == (None if is_new else 19)


def test_a_throwaway_word_in_each_call_hides_nothing():
    listing = "\n".join(FUNCTIONS[:12])
    assert stop_of(step(f"ls; echo {name}", f"{listing}\n{name}") for name in PEOPLE).stopped_at == 19


@pytest.mark.parametrize(("answer", "occurrence"), [("Pressed Tab", 7), ("", 7), ("Error: no window", 3)])
def test_an_action_that_is_only_confirmed_gets_more_room_than_a_failure(answer, occurrence):
    played = stop_of(step('{"keys": "Tab"}', answer, tool="send_keys") for _ in range(20))
    assert (played.stopped_at, list(played.warnings)) == (2 * occurrence - 2, [2 * occurrence - 4])


@pytest.mark.parametrize(("seconds", "reason"), [(1, "repeat"), (60, "polling_deadline")])
def test_elapsed_time_tells_waiting_from_spinning(seconds, reason):
    polls = (
        [call("check(7)", at=n * seconds), result("The build is still running.", at=n * seconds)] for n in range(99)
    )
    assert stop_of(polls).stop.reason == reason
