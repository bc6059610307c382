"""A site built out of namespaces, and the only ways to send traffic in it."""

import asyncio
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from captures.lab.labels import Labels
from captures.lab.network import Host, LabError, Network, stop
from captures.lab.site import Site
from captures.lab.wan import distant_host


@dataclass
class Lab:
    site: Site
    hosts: dict[str, Host]  # by address
    labels: Labels = field(default_factory=Labels)

    def require_own(self, *addresses: str) -> None:
        for address in addresses:
            if address not in self.hosts:
                raise LabError(f"{address} is not one of the lab's own addresses")

    def bound_socket(
        self, address: str, port: int = 0, kind: int = socket.SOCK_STREAM, proto: int = 0
    ) -> socket.socket:
        """A non-blocking socket inside the host that has `address`."""
        self.require_own(address)
        with self.hosts[address].entered():
            bound = socket.socket(socket.AF_INET, kind, proto)
        bound.setblocking(False)
        bound.bind((address, port))
        return bound

    async def connect(
        self, source: str, target: str, port: int, kind: int = socket.SOCK_STREAM, proto: int = 0, timeout: float = 8
    ) -> socket.socket:
        self.require_own(target)
        connection = self.bound_socket(source, kind=kind, proto=proto)
        try:
            if kind == socket.SOCK_STREAM:
                await asyncio.wait_for(asyncio.get_running_loop().sock_connect(connection, (target, port)), timeout)
            else:
                connection.connect((target, port))  # there is no handshake to wait for
        except BaseException:
            connection.close()
            raise
        return connection

    async def run(self, source: str, command: list[object], *targets: str) -> None:
        """Run `command`, followed by `targets`, in the host that has `source`."""
        self.require_own(source, *targets)
        process = self.hosts[source].spawn(*command, *targets, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)
        try:
            while process.poll() is None:
                await asyncio.sleep(0.1)
        finally:
            stop(process)
        if process.returncode != 0:
            raise ChildProcessError(f"{command[0]} exited with {process.returncode}")

    async def in_thread[Result](self, source: str, target: str, client: Callable[[], Result]) -> Result:
        """Run a blocking client of `target`, which opens its own sockets, in the host that has `source`."""
        self.require_own(source, target)

        def inside() -> Result:
            with self.hosts[source].entered():
                return client()

        return await asyncio.to_thread(inside)


@contextmanager
def build_lab(network: Network, site: Site) -> Iterator[Lab]:
    with distant_host(network, "internet", site.internet.hosts) as internet:
        office = network.add_host("office", *(station.address for station in site.office))
        annex = network.add_host("annex", site.monitor, *(station.address for station in site.annex))
        servers = network.add_host("servers", *site.servers.values())
        segments = [internet, office, annex, servers]
        _introduce_neighbours(segments)
        for host in segments:
            # Large segments keep the stored captures small. BBR would pace them back down.
            _configure(host, tcp_congestion_control="reno", tcp_min_tso_segs=44)
        _configure(office, ip_default_ttl=128, tcp_timestamps=0)  # as Windows
        _configure(internet, ip_default_ttl=54)  # ten hops away
        for address in site.internet.firewalled:
            internet.run("ip", "rule", "add", "from", address, "ipproto", "tcp", "blackhole")
        yield Lab(site, {address: host for host in segments for address in host.addresses})


def _configure(host: Host, **settings: object) -> None:
    host.run("sysctl", "-w", *(f"net.ipv4.{name}={value}" for name, value in settings.items()))


def _introduce_neighbours(hosts: list[Host]) -> None:
    """Fix the ARP tables: learnt entries count against one machine-wide limit, 1,024 by default."""
    macs = {host.namespace: f"02:00:00:00:00:{index:02x}" for index, host in enumerate(hosts, 1)}
    for host in hosts:
        steps = [f"link set {host.interface} address {macs[host.namespace]}"]
        steps += [
            f"neighbour replace {address} lladdr {macs[other.namespace]} dev {host.interface} nud permanent"
            for other in hosts
            if other is not host
            for address in other.addresses
        ]
        host.run("ip", "-batch", "-", stdin="\n".join(steps))
