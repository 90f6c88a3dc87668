import pytest

from tests.support import PLENTY


@pytest.fixture
def pair(sidecar):
    task = sidecar.open_task(**PLENTY)
    return task.agent("writer"), task.agent("reader")


def seen_after(pair, old, new):
    writer, reader = pair
    writer.board.put("doc", old)
    reader.delta()
    writer.board.put("doc", new, overwrite=True)
    return reader.delta().text


def test_an_agent_gets_once_what_others_said_and_wrote(pair):
    writer, reader = pair
    writer.send("reader", "The plan is up.")
    writer.board.put("plan", {"step": 1})
    reader.board.put("mine", "known already")
    assert reader.delta().text == 'writer: The plan is up.\n\n[plan written by writer]\n{"step": 1}'
    assert not reader.delta()
    assert not reader.receive()


def test_a_changed_text_comes_as_a_diff(pair):
    lines = [f"line {number}" for number in range(50)]
    text = seen_after(pair, "\n".join(lines), "\n".join(lines).replace("line 20", "twenty"))
    assert text == "[doc changed by writer]\n@@ -20,3 +20,3 @@\n line 19\n-line 20\n+twenty\n line 21"


def test_a_changed_record_of_a_list_is_shown_with_the_fields_that_identify_it(pair):
    old = [{"id": number, "owner": "qa", "due": "May", "done": False, "size": 1} for number in range(50)]
    new = [{**record, "done": record["id"] == 7} for record in old]
    assert '+[]: {"id": 7, "owner": "qa", "due": "May", "done": true, "size": 1}' in seen_after(pair, old, new)


@pytest.mark.parametrize(("old", "new"), [({"a": [[1], [2]]}, {"a": [[1, 2]]}), ({"a.b": 1}, {"a": {"b": 1}})])
def test_a_change_of_shape_is_not_hidden_beside_another_change(pair, old, new):
    filler = {f"key_{number}": number for number in range(50)}
    text = seen_after(pair, {**old, **filler, "z": 1}, {**new, **filler, "z": 2})
    assert "\n+a" in text
    assert "\n+z: 2" in text


def test_a_value_comes_whole_when_that_is_shorter(pair):
    assert seen_after(pair, "busy", "idle") == "[doc written by writer]\nidle"


def test_a_deletion_is_told_only_to_one_who_saw_the_key(pair):
    writer, reader = pair
    writer.board.put("doc", 1)
    reader.delta()
    writer.board.delete("doc", overwrite=True)
    assert reader.delta().text == "[doc deleted by writer]"
    writer.board.put("doc", 2)
    writer.board.delete("doc", overwrite=True)
    assert not reader.delta()


def test_more_than_one_reply_can_hold_arrives_complete(pair):
    writer, reader = pair
    for number in range(6):
        writer.board.put(f"part-{number}", str(number) * 900_000)
    assert [change.entry.key for change in reader.delta().changes] == [f"part-{number}" for number in range(6)]
    assert not reader.delta()
