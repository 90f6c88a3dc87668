"""Loops that no two messages give away, each beside the honest work that looks most like it."""

import itertools
import json
import random

import pytest

from outrider_core.detectors.settings import LoopSettings
from tests.core.detectors.scripts import FUNCTIONS, NOUNS, PEOPLE, call, chat, dialogue, play, step

DEBATE = [
    "Remote work raises productivity, because people skip the commute and have fewer interruptions, so they focus.",
    "Remote work harms productivity, because collaboration suffers and junior staff miss mentoring.",
    "I maintain that remote work raises productivity: with no commute and fewer interruptions, people focus.",
    "And I maintain that it harms productivity, since collaboration suffers and mentoring of junior staff is missed.",
    "As I argued, fewer interruptions and no commute mean focus, so productivity rises with remote work.",
    "As I argued, junior staff miss mentoring and collaboration suffers, so remote work harms productivity.",
    "My position stands. People focus without the commute and interruptions, which raises productivity.",
    "Productivity suffers, I argued, when remote work harms the mentoring of junior staff and their collaboration.",
    "Without the commute and the interruptions people focus, and so productivity rises.",
]
PAGE = "Harbour Lights is a television drama set in a Dorset town, which ran for two series and starred a soap actor."
CITIES = ["Oslo", "New York", "Ho Chi Minh City", "The Hague", "Rio de Janeiro", "Accra"]
GREETINGS = ["", "Thanks! ", "Great, thank you. Now, ", "OK. Could you ", "Good. And then please "]


def test_a_debate_that_only_rearranges_its_words_is_warned_and_stopped():
    played = play(dialogue(DEBATE))
    assert (played.stopped_at, played.stop.summary) == (8, "ann and bob have said nothing new for 5 rounds")
    assert [excerpt.index for excerpt in played.stop.excerpts] == [2, 3, 4, 5, 6, 7, 8]
    assert played.warnings


def test_a_stall_follows_the_setting_for_near_repeats():
    assert play(dialogue(DEBATE), LoopSettings(near_repeats=6)).stop is None


def test_work_between_the_turns_ends_a_stall():
    turns = zip(dialogue(DEBATE), FUNCTIONS, strict=False)
    assert play(m for turn, name in turns for m in (*step(f"edit({name})", "Saved.", turn.sender), turn)).stop is None


def test_everyone_in_a_group_may_agree_once():
    votes = itertools.cycle(["I vote to release the build.", "Release the build, I vote.", "The build: vote release."])
    assert play(chat(name, "all", next(votes), broadcast=True) for name in PEOPLE).stop is None


def test_a_short_request_with_other_small_words_is_a_near_repeat():
    texts = [
        "Could you please check the login module again?",
        "Can you please check the login module again?",
        "Please check the login module once again.",
    ]
    played = play(chat("lead", "coder", text) for text in texts)
    assert (played.stopped_at, played.stop.reason) == (2, "near_repeat")


@pytest.mark.parametrize("reply", ["Done.", "I have finished {}.", "Sorry, I cannot find any record of {} here."])
@pytest.mark.parametrize("seed", range(3))
def test_a_batch_of_names_under_changing_greetings_is_never_stopped(reply, seed):
    rng = random.Random(seed)
    items = [f"{name} in {city}" for name in PEOPLE for city in CITIES]
    task = "review the record of {} against the compliance checklist and file the signed summary in the shared archive."
    items = rng.sample(items, len(items)) if seed else items
    lines = (line for item in items for line in (rng.choice(GREETINGS) + task.format(item), reply.format(item)))
    assert play(dialogue(lines)).stop is None


@pytest.mark.parametrize("answer", [PAGE, "Error: permission denied", "No results found.", "[]"])
def test_a_batch_with_values_of_any_length_may_get_one_answer(answer):
    queries = (f"from {start} to {end}" for start, end in itertools.permutations(CITIES, 2))
    calls = (json.dumps({"index": "routes", "field": "name", "exact": True, "query": query}) for query in queries)
    assert play(message for text in calls for message in step(text, answer)).stop is None


@pytest.mark.parametrize(("speaker", "listener", "stopped_at"), [("agent", "user", 6), ("user", "agent", None)])
def test_talking_about_a_failure_is_no_progress_but_hearing_news_is(speaker, listener, stopped_at):
    remarks = (chat(speaker, listener, f"It may be the {noun}.") for noun in NOUNS)
    script = (message for remark in remarks for message in (*step("book(915)", "Error: no payment service"), remark))
    assert play(script).stopped_at == stopped_at


def test_a_fix_whose_result_is_not_reported_is_progress():
    script = (m for name in FUNCTIONS[:30] for m in (call(name, tool="editor"), *step("pytest", "1 failed")))
    assert play(script).stop is None


def test_announcing_work_that_is_never_done_is_stopped():
    openings = ["I will", "Let me now", "Time to", "About to", "I am going to go and", "Now I shall really", "Okay, to"]
    played = play(chat("agent", "user", f"{it} upload the quarterly report to the portal.") for it in openings * 2)
    assert played.stopped_at <= 8


def test_standing_by_in_many_words_is_a_polite_echo():
    lines = ["Understood, waiting here.", "Roger, holding position.", "Noted, staying idle.", "Okay, silent from here."]
    played = play(dialogue([*lines, "Got it, stepping back.", "Acknowledged, over."]))
    assert (played.stopped_at, played.stop.reason) == (4, "polite_echo")


def test_commands_and_their_output_may_arrive_as_chat():
    def lap(name):
        script = f"```bash\ncat > check.py <<EOF\nimport {name}\nprint(check_all_settings())\nEOF\n```"
        return [script, "<output></output>", "```bash\npython check.py\n```", f"<output>import failed {name}</output>"]

    assert play(dialogue(line for name in NOUNS for line in lap(name))).stop is None
