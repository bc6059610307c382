"""Extracted records in a table's published form: its columns, under its names and in its order."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.errors import InputError
from nidsmon.flows.addresses import address_column
from nidsmon.flows.packets import DST, ICMP, SRC, TCP
from nidsmon.schemas.columns import read_features
from nidsmon.schemas.layouts import Form, load_layouts

_ADDRESS_FIELDS = {"srcip", "source_ip", "sIP"}
_FLAG_LETTERS = [
    "".join(letter if flags >> bit & 1 else " " for bit, letter in enumerate("FSRPAUEC")) for flags in range(256)
]
_MILLISECOND = SECOND // 1000


def native_form(schema: str, with_addresses: bool) -> Form | None:
    """None for the project's own schemas, whose ordinary layout is their native one."""
    if schema not in read_features("layouts"):
        return None
    forms = [form for form in load_layouts(schema).forms if has_addresses(form) or not with_addresses]
    if not forms:
        raise InputError(f"{schema} is published without addresses; leave out --addresses or --native")
    return forms[0]


def has_addresses(form: Form) -> bool:
    return not _ADDRESS_FIELDS.isdisjoint(form.fields)


def in_form(table: pa.Table, ends: Array | None, form: Form, rows_before: int) -> pa.Table:
    """`ends` are needed if the form has addresses. A field that nothing supplies, such as a label, is missing."""

    def column(name: str) -> pa.Array | Array:
        if name in table.column_names:
            return table[name]
        if ends is not None and name in _FROM_ENDS:
            return _FROM_ENDS[name](ends)
        if name == "id":
            return np.arange(len(table)) + rows_before + 1
        return pa.repeat(_FILLERS[name], len(table)) if name in _FILLERS else pa.nulls(len(table), pa.string())

    return pa.table({name: column(name) for name in form.fields})


def _port(ends: Array, side: int) -> Array:
    return ends["port"][:, side].astype(np.int64)


def _silk_port(ends: Array, side: int) -> Array:
    of_icmp = 0 if side == SRC else _port(ends, SRC) << 8 | ends["icmp_code"]
    return np.where(ends["protocol"] == ICMP, of_icmp, _port(ends, side))


def _silk_flags(ends: Array) -> pa.Array:
    return pc.if_else(ends["protocol"] == TCP, pa.array(_FLAG_LETTERS).take(ends["tcp_flags"].copy()), "")


def _if_icmp(ends: Array, values: Array) -> pa.Array:
    return pa.array(values.astype(np.int64), mask=ends["protocol"] != ICMP)


def _utc(times: Array, unit: str, length: int, pattern: str) -> pa.Array:
    """Each distinct time is spelt once. `%S` takes as many decimals as the unit has."""
    distinct, places = np.unique(times // length, return_inverse=True)
    return pc.strftime(pa.array(distinct, pa.timestamp(unit)), pattern).take(places)


def _silk_time(times: Array) -> pa.Array:
    return _utc(times, "ms", _MILLISECOND, "%Y/%m/%dT%H:%M:%S")


_FROM_ENDS: dict[str, Callable[[Array], pa.Array | Array]] = {
    **dict.fromkeys(_ADDRESS_FIELDS, lambda ends: address_column(ends, SRC)),
    **dict.fromkeys(("dstip", "destination_ip", "dIP"), lambda ends: address_column(ends, DST)),
    **dict.fromkeys(("sport", "source_port"), lambda ends: _port(ends, SRC)),
    **dict.fromkeys(("dsport", "destination_port"), lambda ends: _port(ends, DST)),
    "stime": lambda ends: ends["start"] // SECOND,
    "ltime": lambda ends: ends["last"] // SECOND,
    "start_time": lambda ends: _utc(ends["start"], "s", SECOND, "%H:%M:%S"),
    "sPort": lambda ends: _silk_port(ends, SRC),
    "dPort": lambda ends: _silk_port(ends, DST),
    "sTime": lambda ends: _silk_time(ends["start"]),
    "eTime": lambda ends: _silk_time(ends["last"]),
    "flags": _silk_flags,
    "iTy": lambda ends: _if_icmp(ends, ends["port"][:, SRC]),
    "iCo": lambda ends: _if_icmp(ends, ends["icmp_code"]),
}
# Other programs' verdicts, and a router's fields.
_FILLERS = {
    **dict.fromkeys(("difficulty", "ids_detection", "malware_detection", "ashula_detection"), 0),
    **dict.fromkeys(("sen", "in", "out", "appli"), 0),
    "nhIP": "0.0.0.0",
}
