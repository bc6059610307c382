"""UNSW-NB15's seven block counts, as its rows show them.

The table's records, in order of their end, were cut into blocks of 100. A count covers the whole block: the record
itself, earlier ones and later ones.
"""

import numpy as np

from nidsmon.compiled import Array, Row, inline, record_type
from nidsmon.compiled.links import mix
from nidsmon.flows.packets import DST, SRC
from nidsmon.flows.traits import address_key

BLOCK_RECORDS = 100
COUNTS = (
    "ct_srv_src", "ct_srv_dst", "ct_src_ltm", "ct_dst_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm", "ct_dst_src_ltm",
)  # fmt: skip
_KINDS = len(COUNTS)

IDENTITY_FIELDS = {"address": "2i8", "port": "2u2"}
BLOCK = record_type(size="i8", keys=("i8", (_KINDS, BLOCK_RECORDS)), counts=("u1", (BLOCK_RECORDS, _KINDS)))


@inline
def identify(record: Row, flow: Row) -> None:
    for side in (SRC, DST):
        record.address[side], record.port[side] = address_key(flow, side), flow.port[side]


@inline
def add_to_block(block: Row, record: Row, service: int, end_second: int) -> None:
    """The block must not be full."""
    source, destination = mix(0, record.address[SRC]), mix(0, record.address[DST])
    source_then, destination_then = mix(source, end_second), mix(destination, end_second)
    keys = (  # In the order of COUNTS.
        mix(source, service),
        mix(destination, service),
        source_then,
        destination_then,
        mix(source_then, np.int64(record.port[DST])),  # type: ignore[arg-type]
        mix(destination_then, np.int64(record.port[SRC])),  # type: ignore[arg-type]
        mix(source_then, destination),
    )
    for kind in range(_KINDS):
        block.keys[kind, block.size] = keys[kind]
    block.size += 1


@inline
def count_block(block: Row) -> None:
    """Fill in `counts`, and empty the block."""
    for kind in range(_KINDS):
        keys = block.keys[kind]
        for member in range(block.size):
            key, matches = keys[member], 0
            for other in range(np.uint64(block.size)):  # An unsigned index lets the loop be vectorised.
                matches += keys[other] == key
            block.counts[member, kind] = matches
    block.size = 0


@inline
def write_counts(counts: Array, row: Row) -> None:
    row.ct_srv_src, row.ct_srv_dst, row.ct_src_ltm, row.ct_dst_ltm = counts[0], counts[1], counts[2], counts[3]
    row.ct_src_dport_ltm, row.ct_dst_sport_ltm, row.ct_dst_src_ltm = counts[4], counts[5], counts[6]
