import pytest

from outrider_core.native.comments import strip_comments


@pytest.mark.parametrize(
    ("draft", "bare"),
    [
        ("a = 1  # one\nb = 2 // two", "a=1b=2"),
        ("f(/* why */ x)", "f(x)"),
        ('{"new": "a # one\\nb # two"}', '{"new":"ab"}'),
        ("see #12 at http://host/", "see#12athttp://host/"),
        ("ends with # ", "endswith"),
    ],
)
def test_comments_and_spacing_are_stripped(draft, bare):
    assert strip_comments(draft).decode() == bare


@pytest.mark.parametrize(
    ("line", "is_comment"),
    [
        ("    #compute the area", True),
        ("x = 1  #the first", True),
        ("    #include <a.h>", False),
        ("  #main .title {", False),
        ("post #general hello", False),
        ("  #ffcc00", False),
        ("  #12 is fixed", False),
    ],
)
def test_a_comment_needs_no_space_after_its_sign(line, is_comment):
    assert (b"#" not in strip_comments(f"first\n{line}\nlast")) == is_comment
