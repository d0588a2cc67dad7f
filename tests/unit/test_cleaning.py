import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_service.reports.cleaning import clean, unfinished_length


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"\x1b[1;31mred\x1b(B\x1b[m\r\n", "red\n"),
        (b"\x1b]0;title\x07\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b" 10%\r 50%\r100%\r\nnext", "100%\nnext"),
        (b"a\x1b[1Gb\x1b[Gc", "c"),
        (b"wait -\b\\\b|\bdone\x07", "wait done"),
        (b"\n\n  indented\ttab\n", "\n\n  indented\ttab\n"),
        (b"caf\xe9 au lait", "caf\ufffd au lait"),
        (
            b"a\0\nERROR: it failed\nb\0",
            "[binary output: 2 bytes]\nERROR: it failed\n[binary output: 2 bytes]",
        ),
        (b"before\n\x7fELF\0\0\nxy\n\xff\nafter\n", "before\n[binary output: 11 bytes]\nafter\n"),
    ],
)
def test_cleaning(raw, text):
    assert clean(raw) == text


@given(st.binary() | st.text("\x1b[]\r\n\b0;mЖ").map(str.encode))
def test_clean_text_holds_no_control_character(raw):
    assert not [
        each
        for each in clean(raw).encode().decode()
        if each not in "\n\t" and (each < " " or "\x7f" <= each < "\xa0")
    ]


def test_what_is_unfinished_waits_for_the_next_step():
    assert list(map(unfinished_length, [b"a\x1b[3", b"a\xe2\x82", "a€".encode(), b"\x1b[m"])) == [3, 2, 0, 0]
