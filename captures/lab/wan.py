"""A link with latency between the site and the outside. It is relayed here because many kernels lack netem."""

import asyncio
import fcntl
import math
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from captures.lab.network import Host, Network

TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
TAP_WITH_OFFLOAD_HEADER = 0x0002 | 0x1000 | 0x4000  # IFF_TAP | IFF_NO_PI | IFF_VNET_HDR
CHECKSUM_AND_SEGMENTATION = 0x01 | 0x02  # TUN_F_CSUM | TUN_F_TSO4
IP_HEADER = 10 + 14  # after the offload and Ethernet headers
SOURCE, DESTINATION = slice(IP_HEADER + 12, IP_HEADER + 16), slice(IP_HEADER + 16, IP_HEADER + 20)
SHORTEST_DELAY, LONGEST_DELAY = 0.003, 0.060


@contextmanager
def distant_host(network: Network, name: str, addresses: Sequence[str]) -> Iterator[Host]:
    """Add a host each of whose addresses is at its own fixed distance. Needs a running event loop."""
    loop = asyncio.get_running_loop()
    host = network.add_unplugged_host(name, *addresses)
    connected = True

    def deliver(frame: bytes, tap: int) -> None:
        if connected:
            os.write(tap, frame)

    def relay(source: int, destination: int, distant_address: slice) -> None:
        with suppress(BlockingIOError):
            while frame := os.read(source, 1 << 17):
                loop.call_later(_one_way_delay(frame[distant_address]), deliver, frame, destination)

    with ExitStack() as stack:
        near = stack.enter_context(_tap(network.switch, "wan0"))
        far = stack.enter_context(_tap(host, host.interface))
        network.plug_in(host, "wan0")
        for source, destination, distant_address in [(near, far, DESTINATION), (far, near, SOURCE)]:
            loop.add_reader(source, relay, source, destination, distant_address)
            stack.callback(loop.remove_reader, source)
        try:
            yield host
        finally:
            connected = False


def _one_way_delay(address: bytes) -> float:
    return SHORTEST_DELAY * math.pow(LONGEST_DELAY / SHORTEST_DELAY, zlib.crc32(address) / 2**32)


@contextmanager
def _tap(host: Host, interface: str) -> Iterator[int]:
    with host.entered():
        descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    try:
        fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", interface.encode(), TAP_WITH_OFFLOAD_HEADER))
        fcntl.ioctl(descriptor, TUNSETOFFLOAD, CHECKSUM_AND_SEGMENTATION)
        yield descriptor
    finally:
        os.close(descriptor)
