def test_a_trace_is_read_from_either_end_and_by_kind(core):
    for number in range(5):
        core.send(task="t", agent="a", to="b", text=f"order {number}")
    core.raise_limits(task="t", add={"turns": 1})

    def read(**options):
        reply = core.get_trace(task="t", **options)
        return [entry.sequence for entry in reply.entries], reply.more

    assert read(page_size=2, newest_first=True) == ([7, 6], True)
    assert read(page_size=2, newest_first=True, before_sequence=3) == ([2, 1], False)
    assert read(page_size=2, after_sequence=3) == ([4, 5], True)
    assert read(kinds=["opened", "limits_raised"]) == ([1, 7], False)
    assert read(kinds=["chat"], after_sequence=4) == ([5, 6], False)


def test_a_trace_says_how_much_of_it_is_gone(core, monkeypatch):
    monkeypatch.setattr("outrider_core.rules.shared.trace.KEPT", 3)
    for number in range(5):
        core.send(task="t", agent="a", to="b", text=f"order {number}")

    reply = core.get_trace(task="t")
    assert (reply.total, reply.dropped, len(reply.entries)) == (6, 2, 4)
