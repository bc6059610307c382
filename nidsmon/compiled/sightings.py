"""Whether a key came lately, in two bytes a key. It keeps what is seen only once, as in a flood, out of larger tables.

A key overwrites the one in its place, so it is remembered for about as many new keys as there are places. The hash
has no seed, so results are the same in every run.
"""

import numpy as np

from nidsmon.compiled import Array, inline
from nidsmon.compiled.links import mix

_PLACE_BITS = 23


def new_sightings() -> Array:
    return np.zeros(1 << _PLACE_BITS, np.uint16)


@inline
def is_repeat(sightings: Array, key: int) -> bool:
    """It also notes the key."""
    hashed = mix(0, key)
    place, mark = hashed & (len(sightings) - 1), 1 + (hashed >> _PLACE_BITS) % 0xFFFF
    earlier, sightings[place] = sightings[place], mark
    return earlier == mark
