import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_service.files.replacing import replace
from sandward.wire.errors import Reason, Refusal
from tests.support.calls import refused


@pytest.mark.parametrize(
    ("content", "old", "new", "result"),
    [
        (b"one\r\ntwo\r\nthree\n", b"one\ntwo", b"1\n2", b"1\r\n2\r\nthree\n"),
        (b"a\r\nb\nc\r\n", b"a\nb\nc\n", b"1\n2\n3\n", b"1\r\n2\n3\r\n"),
        (b"a\nb\r\nc\n", b"a\nb\nc\n", b"a\nnew\nb\nc\n", b"a\nnew\nb\r\nc\n"),
        (b"a\nb\r\nc\n", b"a\nb\nc\n", b"a\nc\n", b"a\nc\n"),
        (b"a\r\nb\n", b"a", b"1\n2", b"1\r\n2\r\nb\n"),
        (b"a\r\nb\n", b"b", b"1\n2", b"a\r\n1\n2\n"),
        (b"a\r\nb\n", b"\nb", b"", b"a\n"),
        (b"a\r\nb\n", b"a\r\nb", b"a\nb", b"a\nb\n"),
        (b"a\r\nb\n", b"b\n", b"b\r\n", b"a\r\nb\r\n"),
        (b"a\rb\r\nc\n", b"a\rb\nc", b"a\rB\nC", b"a\rB\r\nC\n"),
        (b"a\r\nb a\nb", b"a\nb", b"x", b"a\r\nb x"),
    ],
)
def test_each_line_keeps_its_end(content, old, new, result):
    assert replace(content, old, new, replace_all=False) == (result, 1)


def test_matches_with_either_end_are_counted():
    content = b"a\r\nb a\r\nb a\nb a\nb"
    assert replace(content, b"a\nb", b"1\n2", replace_all=True) == (b"1\r\n2 1\r\n2 1\n2 1\n2", 4)
    with refused(Refusal, Reason.EDIT_MISMATCH, "4 times"):
        replace(content, b"a\nb", b"", replace_all=False)
    with refused(Refusal, Reason.FILE_UNSUITABLE, "up to"):
        replace(content, b"a\nb", bytes(2**21), replace_all=True)


def texts(*parts, min_size=0):
    return st.lists(st.sampled_from(parts), min_size=min_size).map(b"".join)


@given(texts(b"a", b"b", b"\n", b"\r\n"), texts(b"a", b"\n", min_size=1), texts(b"a", b"c", b"\n"))
def test_an_edit_reads_as_it_would_in_a_file_with_plain_ends(around, old, new):
    content = around + old.replace(b"\n", b"\r\n") + around
    edited, _ = replace(content, old, new, replace_all=True)
    assert edited.replace(b"\r\n", b"\n") == content.replace(b"\r\n", b"\n").replace(old, new)
    assert replace(content, old, old, replace_all=True)[0] == content
