"""Held packets in words, by Scapy."""

import logging
from functools import cache
from typing import Any

from nidsmon.review.evidence import HeldPacket
from nidsmon.wording import printable


@cache
def _scapy() -> Any:
    logging.getLogger("scapy").setLevel(logging.CRITICAL)  # Its warnings about odd packets would land on the screen.
    from scapy import all as scapy

    scapy.conf.color_theme = scapy.NoTheme()
    return scapy


def dissect(packet: HeldPacket) -> tuple[str, str]:
    """A line, and all the fields."""
    scapy = _scapy()
    try:
        layers = scapy.conf.l2types.num2layer.get(packet.link_type, scapy.Raw)(packet.data)
        line, fields = layers.summary(), layers.show(dump=True)
    except Exception:  # Scapy's dissectors raise anything on damaged bytes.
        line, fields = "cannot be dissected", scapy.hexdump(packet.data, dump=True)
    return printable(line), "\n".join(map(printable, fields.splitlines()))
