def test_escalations_keys_and_locks_come_in_short_pages(core):
    for name in "abc":
        core.open_task(name=name, limits={"turns": 0})
        core.send(task=name, agent="x", to="y", text="hello")
        core.put(key=name, json="1")
        core.acquire_lock(key=name)

    first = core.list_escalations(page_size=2)
    assert ([it.task for it in first.escalations], first.more, first.total) == (["a", "b"], True, 3)
    assert [it.task for it in core.list_escalations(task="c").escalations] == ["c"]
    assert [it.key for it in core.list_entries(page_size=2).entries] == ["a", "b"]
    assert [it.key for it in core.list_locks(page_size=1, after_key="a").locks] == ["b"]
