import math

import pytest
from google.protobuf.struct_pb2 import Value
from hypothesis import given
from hypothesis import strategies as st

from sandward.wire.json_values import from_message, to_struct, to_value

SCALARS = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e9, 1e9) | st.text()
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)


@given(st.dictionaries(st.text(), DATA, max_size=3))
def test_data_comes_back_as_it_was(data):
    assert to_struct(data) == to_value(data).struct_value
    assert from_message(to_struct(data)) == data


def test_whole_numbers_are_integers_and_keys_are_sorted():
    assert (
        repr(from_message(to_value({"b": [1, 1.5, True], "a": None}))) == "{'a': None, 'b': [1, 1.5, True]}"
    )
    assert from_message(Value()) is None


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_a_number_that_json_lacks_is_refused(number):
    with pytest.raises(ValueError, match="JSON has no number"):
        from_message(Value(list_value={"values": [{"number_value": number}]}))
