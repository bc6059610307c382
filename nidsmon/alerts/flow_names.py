"""The names by which events refer to a flow."""

import binascii
import hashlib

import numpy as np

from nidsmon.compiled import Array
from nidsmon.compiled.links import scrambled
from nidsmon.flows.packets import DST, ICMP, ICMPV6, SCTP, SRC, TCP, UDP

_END = np.dtype([("high", ">i8"), ("low", ">i8"), ("port", ">u2")])
_ADDRESS_BYTES, _PORT_BYTES = {4: 4, 6: 16}, 2
_FLOW_ID_BITS = 52  # JSON's readers hold that many exactly.


def flow_ids(flows: Array) -> Array:
    """The same in every replay, and unlike those of other runs in the same log."""
    names = (scrambled(flows["opened"]) << np.uint64(20)) + flows["id"].astype(np.uint64)
    return (names % (1 << _FLOW_ID_BITS)).astype(np.int64)


def community_ids(flows: Array) -> list[str]:
    """Community ID version 1 with seed 0, by which Zeek, Suricata and Wireshark name the same flow alike."""
    ends = np.empty((len(flows), 2), _END)
    for field in ("high", "low", "port"):
        ends[field] = flows[field]
    ends["port"] += flows["sctp_ports"]
    in_order = ends.view(f"S{_END.itemsize}")
    is_turned = (in_order[:, SRC] > in_order[:, DST]) & ~flows["one_way"]
    ends[is_turned] = ends[is_turned, ::-1]
    packed = ends.view(np.uint8).reshape(len(flows), 2, _END.itemsize)
    has_ports = np.isin(flows["protocol"], (TCP, UDP, SCTP, ICMP, ICMPV6))
    names = np.empty(len(flows), object)
    for version, size in _ADDRESS_BYTES.items():
        chosen = flows["ip_version"] == version
        addresses, ports = np.split(packed[chosen, :, -size - _PORT_BYTES :], [size], 2)
        seed, protocol = np.zeros((len(ports), 2), np.uint8), flows["protocol"][chosen, None]
        parts = [seed, addresses[:, 0], addresses[:, 1], protocol, seed[:, :1], ports[:, 0], ports[:, 1]]
        rows = np.hstack(parts)
        messages, lengths = rows.view(f"V{rows.shape[1]}").ravel(), rows.shape[1] - 2 * _PORT_BYTES * ~has_ports[chosen]
        names[chosen] = list(map(_name, messages.tolist(), lengths.tolist(), strict=True))
    return names.tolist()


def _name(message: bytes, length: int) -> str:
    digest = hashlib.sha1(message[:length], usedforsecurity=False).digest()
    return "1:" + binascii.b2a_base64(digest, newline=False).decode()
