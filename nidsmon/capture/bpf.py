"""Filters the frames of a file. libpcap compiles the expression; the program is run here, a batch at a time.

pcapy's own runner needs a Python object per packet, and takes the captured length for the length on the wire.
"""

import struct
import tempfile
from contextlib import suppress

import numpy as np
import pcapy

from nidsmon.capture import layers, link_types
from nidsmon.capture.frames import FrameBatch
from nidsmon.capture.interface import set_filter
from nidsmon.capture.unwrap import unwrap
from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.compiled.bytes import byte
from nidsmon.errors import InputError

_INSTRUCTION = record_type(code="i8", if_true="i8", if_false="i8", constant="i8")
_SNAP_LENGTH = 262144
# libpcap has no filters for NFLOG, and would miss packets of the others: it assumes one byte order and one number for
# IPv6, PPP that is not compressed, and 802.11 behind PPI. So their frames are filtered from the IP header on.
_FILTERED_AS_IP = (*link_types.LOOPBACK, *link_types.PPP, link_types.PPPOE, link_types.NFLOG, link_types.PPI)
_LIBPCAP_LINK_TYPES = dict.fromkeys((*link_types.RAW_IP, *_FILTERED_AS_IP), pcapy.DLT_RAW)
_WORD = 0xFFFFFFFF
_SCRATCH_WORDS = 16

# The parts of an instruction's code, as in bpf(4).
_CLASS, _SIZE, _MODE, _OPERATION, _FROM_INDEX = 0x07, 0x18, 0xE0, 0xF0, 0x08
_LOAD, _LOAD_INDEX, _STORE, _STORE_INDEX, _ARITHMETIC, _JUMP, _RETURN, _COPY = range(8)
_IMMEDIATE, _ABSOLUTE, _INDIRECT, _SCRATCH, _LENGTH, _IP_HEADER_LENGTH = range(0, 0xC0, 0x20)
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _OR, _AND, _LEFT, _RIGHT, _NEGATE, _MODULO, _XOR = range(0, 0xB0, 0x10)
_ALWAYS, _EQUAL, _GREATER, _AT_LEAST, _ANY_BIT = range(0, 0x50, 0x10)
_RETURNS_ACCUMULATOR, _COPIES_FROM_INDEX = 0x10, 0x80
_REJECT = -1  # A load past the frame's end, or a division by zero.


class FileFilter:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._programs: dict[int, Array] = {}
        # A capture may hold no packet to show its link type. Between them, these three know every keyword.
        for link_type in (link_types.LINUX_COOKED_V2, link_types.RADIOTAP):
            with suppress(InputError):
                self._compile(link_type)
                return
        self._compile(link_types.ETHERNET)

    def apply(self, batch: FrameBatch) -> None:
        """Clear `kept` on the frames that the expression rejects. Those that cannot be decoded are left alone."""
        for link_type in np.flatnonzero(np.bincount(batch.frames["link_type"])).tolist():
            if not layers.is_supported(link_type):
                continue
            if link_type not in self._programs:
                self._programs[link_type] = self._compile(link_type)
            frames = batch.frames
            if link_type in _FILTERED_AS_IP:
                _narrow_to_ip(link_type, batch.data, frames := frames.copy())
            _filter(self._programs[link_type], link_type, batch.data, frames, np.zeros(_SCRATCH_WORDS, np.int64))
            batch.frames["kept"] = frames["kept"]

    def _compile(self, link_type: int) -> Array:
        link_type = _LIBPCAP_LINK_TYPES.get(link_type, link_type)
        # pcapy.compile reads its error message from freed memory, so an empty capture checks the expression first.
        with tempfile.NamedTemporaryFile(buffering=0) as empty:
            empty.write(struct.pack("=IHH8xII", 0xA1B2C3D4, 2, 4, _SNAP_LENGTH, link_type))
            with pcapy.open_offline(empty.name) as handle:
                set_filter(handle, self._expression)
        return np.array(pcapy.compile(link_type, _SNAP_LENGTH, self._expression, 1, 0).get_bpf(), _INSTRUCTION)


@inline
def _load(step: Row, index: int, scratch: Array, data: Array, frame: Row) -> int:
    mode = step.code & _MODE
    if mode == _IMMEDIATE:
        return step.constant
    if mode == _SCRATCH:
        return scratch[step.constant % _SCRATCH_WORDS]
    if mode == _LENGTH:
        return frame.wire_length
    at = step.constant + (index if mode == _INDIRECT else 0)
    size = 4 >> ((step.code & _SIZE) >> 3)
    if at + size > frame.captured:
        return _REJECT
    value = 0
    for position in range(at, at + size):
        value = value << 8 | byte(data, frame.offset + position)
    return (value & 0xF) * 4 if mode == _IP_HEADER_LENGTH else value


@inline
def _calculate(operation: int, left: int, right: int) -> int:
    if operation in (_DIVIDE, _MODULO):
        if right == 0:
            return _REJECT
        return left // right if operation == _DIVIDE else left % right
    if operation in (_LEFT, _RIGHT):
        if right >= 32:
            return 0
        return left << right & _WORD if operation == _LEFT else left >> right
    if operation == _ADD:
        return (left + right) & _WORD
    if operation == _SUBTRACT:
        return (left - right) & _WORD
    if operation == _MULTIPLY:
        return left * right & _WORD
    if operation == _OR:
        return left | right
    if operation == _AND:
        return left & right
    return left ^ right if operation == _XOR else -left & _WORD


@inline
def _jump_distance(step: Row, left: int, right: int) -> int:
    operation = step.code & _OPERATION
    if operation == _ALWAYS:
        return np.int32(step.constant)  # type: ignore[return-value]  # `protochain` jumps backwards.
    if operation == _EQUAL:
        holds = left == right
    elif operation == _GREATER:
        holds = left > right
    elif operation == _AT_LEAST:
        holds = left >= right
    else:
        holds = left & right != 0
    return step.if_true if holds else step.if_false


@inline
def _accepts(program: Array, data: Array, frame: Row, scratch: Array) -> bool:
    accumulator = index = counter = 0
    while accumulator != _REJECT and index != _REJECT:
        step = program[counter]
        counter += 1
        kind = step.code & _CLASS
        operand = index if step.code & _FROM_INDEX else step.constant
        if kind == _LOAD:
            accumulator = _load(step, index, scratch, data, frame)
        elif kind == _LOAD_INDEX:
            index = _load(step, index, scratch, data, frame)
        elif kind in (_STORE, _STORE_INDEX):
            scratch[step.constant % _SCRATCH_WORDS] = accumulator if kind == _STORE else index
        elif kind == _ARITHMETIC:
            accumulator = _calculate(step.code & _OPERATION, accumulator, operand)
        elif kind == _JUMP:
            counter += _jump_distance(step, accumulator, operand)
        elif kind == _RETURN:
            return (accumulator if step.code & _RETURNS_ACCUMULATOR else step.constant) != 0
        elif step.code & _COPIES_FROM_INDEX:
            accumulator = index
        else:
            index = accumulator
    return False


@kernel
def _narrow_to_ip(link_type: int, data: Array, frames: Array) -> None:
    for number in range(len(frames)):
        frame = frames[number]
        if frame.link_type == link_type:
            start, end = frame.offset, frame.offset + frame.captured
            layer, at, _ = unwrap(data, layers.of_link_type(link_type), start, end, start + frame.wire_length)
            frame.offset, frame.captured = at, max(end - at, 0) if layer == layers.IP else 0


@kernel
def _filter(program: Array, link_type: int, data: Array, frames: Array, scratch: Array) -> None:
    for number in range(len(frames)):
        frame = frames[number]
        if frame.link_type == link_type:
            frame.kept = _accepts(program, data, frame, scratch)
