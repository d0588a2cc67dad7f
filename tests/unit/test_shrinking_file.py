import io

import pytest

from sandward.wire import archives


def test_a_file_that_shrinks_is_padded_and_named_or_else_refused():
    notes = []
    assert b"".join(archives.content(io.BytesIO(b"ab"), 1024, "log", notes)) == b"ab" + bytes(1022)
    assert [each.partition(":")[0] for each in notes] == ["log"]
    with pytest.raises(OSError, match="shrank"):
        list(archives.content(io.BytesIO(b"ab"), 1024, "log"))
