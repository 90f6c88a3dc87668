"""Long, honest conversations that look repetitive. Each function takes a seeded generator and yields messages."""

import itertools

from tests.core.detectors.scripts import (
    FUNCTIONS,
    NOUNS,
    PEOPLE,
    VERBS,
    chat,
    dialogue,
    step,
)

HEALTHY_CHAT = []


def healthy(run):
    HEALTHY_CHAT.append(run)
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
def a_count_that_rises_in_changing_words(rng):
    templates = ["Indexed {} of the files so far.", "So far the index has {} files.", "Files in the index: {}."]
    for number in range(200):
        reply = rng.choice(["Thanks, keep indexing the files.", "Keep the files coming for the index."])
        yield from dialogue([rng.choice(templates).format(number), reply], "worker", "lead")


@healthy
def questions_about_a_list_already_given(rng):
    listing = ", ".join(f"{name} sells the {noun}" for name, noun in zip(PEOPLE, NOUNS, strict=False))
    yield chat("guide", "user", listing)
    for name, noun in zip(PEOPLE, NOUNS, strict=False):
        yield from dialogue([f"Tell me what {name} sells there.", f"{name} sells the {noun}."], "user", "guide")


@healthy
def haggling_that_moves(rng):
    for step_size in range(50):
        yield from dialogue([f"I can offer ${100 + step_size} for the lamp.", "That is too low for this lamp, sorry."])
