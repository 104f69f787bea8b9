from hypothesis import given
from hypothesis import strategies as st

from filemover.system.streams import blocks


@given(st.lists(st.binary(max_size=30)), st.integers(1, 12))
def test_content_is_cut_into_full_blocks_and_one_shorter(chunks, size):
    whole = b"".join(chunks)
    expected = [whole[start : start + size] for start in range(0, len(whole) + 1, size)]
    assert list(blocks(chunks, size)) == expected
