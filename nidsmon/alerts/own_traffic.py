"""The monitor's own deliveries. Scored, they would look like a beacon or a flood, and each alert would cause more."""

from ipaddress import ip_address

import numpy as np

from nidsmon.compiled import Array
from nidsmon.flows.flow import Event
from nidsmon.flows.packets import DST, IPV4_PREFIX, SRC

_MOST_ROUTES = 64  # A webhook's name may stand for ever new addresses.


class OwnTraffic:
    def __init__(self) -> None:
        self.flows = 0
        self._routes: tuple[tuple[int, str, str, int], ...] = ()  # Replaced as one, because other threads add to it.

    def add(self, protocol: int, own_address: str, address: str, port: int) -> None:
        """Only this host's flows to that port are exempt, so others' attacks on the same server are still seen."""
        route = protocol, own_address, address, port
        self._routes = (*(other for other in self._routes if other != route), route)[-_MOST_ROUTES:]

    def among(self, reports: Array) -> Array:
        is_own = np.zeros(len(reports), bool)
        for protocol, own_address, address, port in self._routes if len(reports) else ():
            for own, other in ((SRC, DST), (DST, SRC)):
                is_service = (reports["protocol"] == protocol) & (reports["port"][:, other] == port)
                if is_service.any():
                    is_own |= is_service & _is_at(reports, own, own_address) & _is_at(reports, other, address)
        self.flows += int(np.count_nonzero(reports["event"][is_own] == Event.ENDED))
        return is_own


def _is_at(reports: Array, side: int, text: str) -> Array:
    address = ip_address(text)
    high, low = np.frombuffer((int(address) | IPV4_PREFIX * (address.version == 4)).to_bytes(16), ">i8")
    return (reports["high"][:, side] == high) & (reports["low"][:, side] == low)
