"""Filters and orders of flows. A filter is words that must all hold, such as `host:10.0.0.0/8 !port:53 score>2`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from ipaddress import ip_network

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.flows.flow import State
from nidsmon.flows.packets import DST, IPV4_PREFIX, PROTOCOL_NAMES, SRC
from nidsmon.review.flows import FlowStore
from nidsmon.review.order import address_order, order_of

MAX_CHARACTERS = 500
Test = Callable[[Array], Array]

_EITHER = (SRC, DST)
_ADDRESS_KEYS = {"host": _EITHER, "src": (SRC,), "dst": (DST,)}
_PORT_KEYS = {"port": _EITHER, "sport": (SRC,), "dport": (DST,)}
_NUMBERS: dict[str, Test] = {
    "score": lambda flows: flows["ratio"],
    "duration": lambda flows: (flows["last"] - flows["start"]) / SECOND,
    "packets": lambda flows: flows["packets"][:, SRC] + flows["packets"][:, DST],
    "bytes": lambda flows: flows["bytes"][:, SRC] + flows["bytes"][:, DST],
    "sent": lambda flows: flows["bytes"][:, SRC],
    "received": lambda flows: flows["bytes"][:, DST],
}
_FLAGS: dict[str, Test] = {"anomalous": lambda flows: flows["ratio"] > 1, "open": lambda flows: flows["is_open"].copy()}
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "=": operator.eq}
_FACTORS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_KEYS = (*_ADDRESS_KEYS, *_PORT_KEYS, "proto", "state", *_NUMBERS, *_FLAGS)
_WORD = re.compile(r"(?P<negation>(?:not\s+|[!-]\s*)?)(?P<term>[a-z]+\s*(?:!=|[<>]=?|=)\s*\S*|\S+)", re.IGNORECASE)
_TERM = re.compile(r"([a-z]+)\s*(!=|[<>]=?|[=:])\s*(.*)")


class QueryError(ValueError):
    def __init__(self, message: str, span: tuple[int, int]) -> None:
        super().__init__(message)
        self.span = span  # Where the mistake is.


@dataclass(frozen=True)
class Query:
    text: str = ""
    tests: tuple[Test, ...] = ()


def parse_query(text: str) -> Query:
    tests = []
    for word in _WORD.finditer(text):
        if word["term"].lower() == "and":
            continue
        try:
            test = _parse_term(word["term"].lower())
        except ValueError as error:
            raise QueryError(str(error), word.span("term")) from error
        tests.append(_negated(test) if word["negation"] else test)
    return Query(" ".join(text.split()), tuple(tests))


def _negated(test: Test) -> Test:
    return lambda flows: ~test(flows)


def _any_of(tests: list[Test]) -> Test:
    return lambda flows: reduce(operator.or_, (test(flows) for test in tests))


def _parse_term(term: str) -> Test:
    if term in _FLAGS:
        return _FLAGS[term]
    if term in PROTOCOL_NAMES.values():
        return _parse_value("proto", term)
    match = _TERM.fullmatch(term)
    if not match or match[1] not in _KEYS or match[1] in _FLAGS:
        if re.fullmatch(r"[\d.]+\.[\d./]*|[\da-f]*:[\da-f:./]*", term):
            return _parse_value("host", term)
        raise ValueError(f"use {', '.join(_KEYS)}")
    key, relation, value = match.groups()
    if relation == "!=":
        return _negated(_parse_term(f"{key}={value}"))
    if key in _NUMBERS:
        if not (number := re.fullmatch(r"(\d+\.?\d*|\.\d+)([kmg]?)[bsx×]?", value)):
            raise ValueError(f"give a number, as in {key}>2")
        compare, bound = _COMPARISONS.get(relation, operator.eq), float(number[1]) * _FACTORS[number[2]]
        return lambda flows: compare(_NUMBERS[key](flows), bound)
    if relation not in ":=":
        raise ValueError(f"write {key}:value")
    return _any_of([_parse_value(key, choice) for choice in value.split(",")])


def _parse_value(key: str, value: str) -> Test:
    if key in _ADDRESS_KEYS:
        return _any_of([_in_network(value, side) for side in _ADDRESS_KEYS[key]])
    if key in _PORT_KEYS:
        return _any_of([_in_ports(value, side) for side in _PORT_KEYS[key]])
    if key == "state":
        if value.upper() not in State.__members__:
            raise ValueError(f"a state is one of {' '.join(State.__members__)}")
        return lambda flows: flows["state"] == State[value.upper()].value
    numbers = [number for number in range(256) if value in (PROTOCOL_NAMES.get(number), str(number))]
    if not numbers:
        raise ValueError("give a protocol, such as tcp, udp or icmp, or its number")
    return lambda flows: np.isin(flows["protocol"], numbers)


def _in_ports(value: str, side: int) -> Test:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", value)
    if not match or not (first := int(match[1])) <= (last := int(match[2] or first)) < 1 << 16:
        raise ValueError("give a port up to 65535, or a range such as 6000-6063")
    return lambda flows: flows["port"][:, side] - np.uint16(first) <= last - first


def _in_network(value: str, side: int) -> Test:
    try:
        network = ip_network(value, strict=False)
    except ValueError as error:
        raise ValueError("give an address, or a network such as 10.0.0.0/8") from error
    address = int(network.network_address) | (IPV4_PREFIX if network.version == 4 else 0)
    (high, low), (high_mask, low_mask) = (
        np.frombuffer(number.to_bytes(16), ">i8").tolist() for number in (address, 2**128 - network.num_addresses)
    )
    return lambda flows: (flows["low"][:, side] & low_mask == low) & (flows["high"][:, side] & high_mask == high)


_SORT_KEYS: dict[str, Test] = _NUMBERS | {  # Whole numbers.
    "score": lambda flows: flows["ratio"].view(np.int32),  # A positive float's bits rise with it.
    "duration": lambda flows: flows["last"] - flows["start"],
    "protocol": lambda flows: flows["protocol"],
    "state": lambda flows: np.where(flows["is_open"], len(State), flows["state"]),
}


def select(store: FlowStore, query: Query, key: str = "start", descending: bool = True) -> Array:
    """The places of the flows that match, in order."""
    flows = store.used
    places = store.newest_first(reduce(operator.and_, (test(flows) for test in query.tests)) if query.tests else None)
    if key == "start":
        return places if descending else places[::-1]
    flows = store.used  # It may have grown.
    if key in ("source", "destination"):
        side = SRC if key == "source" else DST
        order = address_order(flows["high"][:, side][places], flows["low"][:, side][places])
    else:
        order = order_of(_SORT_KEYS[key](flows)[places])
    return places[order[::-1] if descending else order]
