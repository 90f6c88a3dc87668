import random

from outrider_core.state.timers import Timer, Timers


def test_timers_fire_once_and_in_order_however_they_were_moved():
    rng, timers, expected, now = random.Random(1), Timers(), {}, 0
    for _ in range(30):
        for _ in range(1_000):
            timer = (rng.choice("ab"), rng.choice([Timer.ENTRY, Timer.LEASE]), rng.randrange(200))
            expected[timer] = rng.choice([0, now + rng.randint(1, 100)])
            timers.set(*timer, expected[timer])
        if rng.random() < 0.2:
            timers.drop_task("b")
            expected = {timer: due for timer, due in expected.items() if timer[0] != "b"}
        assert timers.next_due() <= min(filter(None, expected.values()))
        now += 10
        due_now = [timer for _, timer in sorted((due, timer) for timer, due in expected.items() if 0 < due <= now)]
        assert list(iter(lambda now=now: timers.pop_due(now), None)) == due_now
        expected.update(dict.fromkeys(due_now, 0))
