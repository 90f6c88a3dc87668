import pytest

from outrider_core.native.lines import learn, read_lines


def after(*earlier):
    known, count = bytearray(), 0
    for result in earlier:
        count = learn(known, read_lines(result, b"", known).tags, count)
    return known


@pytest.mark.parametrize(
    ("result", "call", "count", "new", "renumbered"),
    [
        (b"build failed\nworker 17 exited", b"", 2, 0, 0),
        (b"worker 17 exited\n\n--\nbuild failed\n", b"", 2, 0, 0),
        (b"build failed\\nworker 17 exited", b"", 2, 0, 0),
        (b"build failed\nworker 18 exited", b"", 2, 0, 1),
        (b"build passed\nworker 17 exited", b"", 2, 1, 0),
        (b"build failed: parser", b"make parser", 1, 0, 0),
        (b"build failed: parser", b"make", 1, 1, 0),
        (b"", b"", 0, 0, 0),
    ],
)
def test_a_line_is_new_unless_only_its_digits_or_the_calls_own_words_differ(result, call, count, new, renumbered):
    lines = read_lines(result, call, after(b"build failed\nworker 17 exited"))
    assert (lines.count, lines.new, lines.renumbered) == (count, new, renumbered)


def test_a_skeleton_ignores_numbers_and_ids():
    first, second, other = (
        read_lines(text, b"", bytearray()) for text in (b"pid 7 at a1f ok", b"pid 912 at 0c3 ok", b"pid 7 at a1f no")
    )
    assert (first.words, first.ids) == (5, 1)
    assert first.skeleton == second.skeleton != other.skeleton


def test_a_full_memory_starts_again():
    known = after(b"build failed")
    assert learn(known, b"", 10_000) == 0
    assert read_lines(b"build failed", b"", known).new == 1
