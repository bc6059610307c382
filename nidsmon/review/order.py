"""The order of a million rows, quickly. NumPy sorts numbers far faster than it finds their order."""

import numpy as np

from nidsmon.compiled import Array


def order_of(*keys: Array) -> Array:
    """As `np.lexsort`, for whole numbers. Each round sorts as many bits of a key as fit above the row's place."""
    places, order = np.arange(len(keys[0]), dtype=np.uint64), None
    place_bits = len(places).bit_length()
    for key in keys if len(places) else ():
        raised = key.astype(np.uint64) - key.min().astype(np.uint64)
        for shift in range(0, int(raised.max()).bit_length(), 64 - place_bits):
            packed = (raised if order is None else raised[order]) >> shift << place_bits | places
            packed.sort()
            moved = (packed & (1 << place_bits) - 1).view(np.int64)
            order = moved if order is None else order[moved]
    return places.view(np.int64) if order is None else order


def address_order(high: Array, low: Array) -> Array:
    """IPv4 first, and on its own, because it needs only one round."""
    parts = np.flatnonzero(high == 0), np.flatnonzero(high)
    return np.concatenate([part[order_of(low[part].view(np.uint64), high[part].view(np.uint64))] for part in parts])
