import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nidsmon.labels.boxes import file_boxes, lower_ranks
from nidsmon.labels.rules import ANY


@given(st.integers(0, 1000), st.integers(0, 300))
def test_the_first_box_is_the_one_that_a_plain_search_finds(seed, count):
    chance = np.random.default_rng(seed)
    lows = chance.integers(-50, 50, (count, 4))
    highs = lows + chance.choice([0, 0, 3, 40], lows.shape)
    is_open = chance.random(lows.shape) < 0.4
    lows[is_open], highs[is_open] = ANY
    points, ranks = chance.integers(-60, 60, (200, 4)), np.full(200, count)
    lower_ranks(file_boxes(lows, highs, np.arange(count)), points, ranks)
    holds = ((lows <= points[:, None]) & (points[:, None] <= highs)).all(axis=2)
    assert ranks.tolist() == np.where(holds, np.arange(count), count).min(axis=1, initial=count).tolist()
