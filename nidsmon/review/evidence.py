"""The first packets of recent flows, in a ring in memory. They reach the disk only through `save_packets`."""

import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, kernel, record_type
from nidsmon.compiled.bytes import copy_bytes
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.schemas.extractor import Step
from nidsmon.storage import replacing

RING_BYTES = 128 << 20
PACKETS_PER_FLOW = 10
SNAP_LENGTH = 2048  # Room for a TLS hello in one offloaded segment.
_BYTES_PER_ENTRY = 256
_ENTRY = record_type(position="i8", time="i8", captured="i4", wire_length="i4", link_type="i4")
_NANOSECOND_PCAP = 0xA1B23C4D


@dataclass(frozen=True)
class HeldPacket:
    flow_id: int
    time: int
    link_type: int
    wire_length: int
    data: bytes


class _Ring(NamedTuple):
    data: Array
    entries: Array
    flow_ids: Array  # Apart from the entries, to be searched quickly.
    taken: Array  # How many packets of the flow in each slot.
    state: Array


class Evidence:
    def __init__(self, size: int = RING_BYTES) -> None:
        """`size` is a power of two."""
        entries, state = size // _BYTES_PER_ENTRY, np.zeros(1, record_type(position="i8", entries="i8"))
        ids, taken = np.full(entries, NONE, np.int64), np.zeros(MAX_FLOWS, np.uint8)
        self._ring = _Ring(np.zeros(size, np.uint8), np.zeros(entries, _ENTRY), ids, taken, state)
        self._lock = threading.Lock()

    def observe(self, step: Step) -> None:
        with self._lock:
            _keep(self._ring, step.data, step.frames, step.packets)

    def packets_of(self, flow_ids: Array, most: int) -> list[HeldPacket]:
        """Copies, in order of arrival, of those that are still held."""
        ring, size = self._ring, len(self._ring.data)
        with self._lock:
            is_near = (ring.flow_ids >= flow_ids.min(initial=2**62)) & (ring.flow_ids <= flow_ids.max(initial=0))
            places = (near := np.flatnonzero(is_near))[np.isin(ring.flow_ids[near], flow_ids)]
            places = places[ring.entries["position"][places] >= ring.state["position"][0] - size]
            places = places[ring.entries["position"][places].argsort()][:most]
            return [
                HeldPacket(flow_id, time, link_type, wire_length, ring.data[position % size :][:captured].tobytes())
                for flow_id, (position, time, captured, wire_length, link_type) in zip(
                    ring.flow_ids[places].tolist(), ring.entries[places].tolist(), strict=True
                )
            ]


def as_pcaps(packets: Sequence[HeldPacket]) -> list[bytes]:
    """One for each link type, because a pcap file has only one."""
    files: dict[int, list[bytes]] = {}
    for packet in packets:
        header = struct.pack("<IHH8xII", _NANOSECOND_PCAP, 2, 4, SNAP_LENGTH, packet.link_type)
        record = struct.pack("<4I", *divmod(packet.time, SECOND), len(packet.data), packet.wire_length)
        files.setdefault(packet.link_type, [header]).append(record + packet.data)
    return [b"".join(parts) for parts in files.values()]


def save_packets(packets: Sequence[HeldPacket], stem: str) -> list[Path]:
    """In the working folder, under names that are still free."""
    names = (Path(f"{stem}-{number}.pcap" if number > 1 else f"{stem}.pcap") for number in count(1))
    saved = []
    for content, path in zip(as_pcaps(packets), (name for name in names if not name.exists()), strict=False):
        with replacing(path) as stream:
            stream.write(content)
        saved.append(path)
    return saved


@kernel
def _keep(ring: _Ring, data: Array, frames: Array, packets: Array) -> None:
    state, size = ring.state[0], len(ring.data)
    for number in range(len(packets)):
        frame, packet = frames[number], packets[number]
        if packet.opens_flow:
            ring.taken[packet.flow_slot] = 0
        if packet.flow_id == NONE or ring.taken[packet.flow_slot] == PACKETS_PER_FLOW:
            continue
        ring.taken[packet.flow_slot] += 1
        captured, place = min(frame.captured, SNAP_LENGTH), state.entries & (len(ring.entries) - 1)
        room = size - (state.position & (size - 1))
        if room < captured:  # A packet lies in one piece.
            state.position += room
        copy_bytes(ring.data, state.position & (size - 1), data, frame.offset, captured)
        entry, ring.flow_ids[place] = ring.entries[place], packet.flow_id
        entry.position, entry.time, entry.link_type = state.position, frame.time, frame.link_type
        entry.captured, entry.wire_length = captured, frame.wire_length
        state.position += captured
        state.entries += 1
