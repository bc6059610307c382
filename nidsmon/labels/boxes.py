"""Finds, for each point, the first of many boxes that holds it. A box is a range of integers in each dimension.

Each box is filed under the dimension in which it overlaps the fewest others, on a shelf of boxes of about its
width, sorted by their lower edge. A point then meets a binary search on each shelf, and only the boxes around it.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.compiled import Array, Row, inline, kernel, record_type

_BITS_PER_WIDTH_CLASS = 4
_SHELF = record_type(dimension="i8", first="i8", stop="i8")


class Boxes(NamedTuple):
    shelves: Array
    lows: Array  # A row for each box, shelf by shelf.
    highs: Array
    ranks: Array
    edges: Array  # The lower edge in the shelf's dimension.
    reaches: Array  # The highest upper edge so far on the shelf.


def file_boxes(lows: Array, highs: Array, ranks: Array) -> Boxes:
    overlaps = [
        np.searchsorted(np.sort(low), high, "right") - np.searchsorted(np.sort(high), low, "left")
        for low, high in zip(lows.T, highs.T, strict=True)
    ]
    dimensions, every = np.argmin(overlaps, axis=0), np.arange(len(ranks))
    edges, tops = lows[every, dimensions], highs[every, dimensions]
    width_classes = np.log2((tops - edges).view(np.uint64) + 1.0) // _BITS_PER_WIDTH_CLASS
    order = np.lexsort((edges, width_classes, dimensions))
    _, firsts = np.unique(np.stack([dimensions, width_classes])[:, order], axis=1, return_index=True)
    shelves, reaches = np.zeros(len(firsts), _SHELF), tops[order]
    shelves["dimension"], shelves["first"] = dimensions[order][firsts], firsts
    shelves["stop"] = [*firsts, len(ranks)][1:]
    for _, first, stop in shelves.tolist():
        np.maximum.accumulate(reaches[first:stop], out=reaches[first:stop])
    return Boxes(shelves, lows[order], highs[order], ranks[order], edges[order], reaches)


@inline
def _holds(boxes: Boxes, box: int, point: Array) -> bool:
    for dimension in range(len(point)):
        if not boxes.lows[box, dimension] <= point[dimension] <= boxes.highs[box, dimension]:
            return False
    return True


@inline
def _last_starting_by(boxes: Boxes, shelf: Row, value: int) -> int:
    low, high = shelf.first, shelf.stop
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if boxes.edges[middle] <= value else (low, middle)
    return low - 1


@kernel
def lower_ranks(boxes: Boxes, points: Array, ranks: Array) -> None:
    """Lower each point's rank to that of any box that holds it."""
    for number in range(len(points)):
        point = points[number]
        for place in range(len(boxes.shelves)):
            shelf = boxes.shelves[place]
            box = _last_starting_by(boxes, shelf, point[shelf.dimension])
            while box >= shelf.first and boxes.reaches[box] >= point[shelf.dimension]:
                if boxes.ranks[box] < ranks[number] and _holds(boxes, box, point):
                    ranks[number] = boxes.ranks[box]
                box -= 1
