import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nidsmon.review.order import address_order, order_of

wide = st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 2)
pairs = st.lists(st.tuples(wide, wide)).map(lambda rows: np.array(rows, np.int64).reshape(-1, 2).T)


@given(pairs)
def test_the_order_is_numpys_own(keys):
    assert order_of(*keys).tolist() == np.lexsort(keys).tolist()
    assert order_of(narrow := keys[0].astype(np.int32)).tolist() == narrow.argsort(kind="stable").tolist()


@given(pairs)
def test_addresses_are_in_the_order_of_their_128_bits(halves):
    assert address_order(*halves).tolist() == np.lexsort(halves[::-1].view(np.uint64)).tolist()
