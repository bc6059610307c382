"""An isolated network of test hosts: one namespace per host, all plugged into one bridge. Needs root.

    with Network() as network:
        server = network.add_host("server", "10.99.0.1")
        client = network.add_host("client", "10.99.0.2", "10.99.0.3")
        tcpdump = server.spawn("tcpdump", "-i", server.interface, "-w", path)
        client.run("ping", "-c", "3", server.address)

Every host has one interface, `host.interface`. `network.switch` is the namespace of the bridge: a capture on
`network.switch.interface` in promiscuous mode sees every packet between hosts once. Nothing is added to the caller's
namespace and no host has a default route. Leaving the block ends the spawned processes and deletes the namespaces.
"""

import ctypes
import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

CLONE_NEWNET = 0x40000000
SECONDS_TO_EXIT = 5


class LabError(Exception):
    """The lab could not do, or refused to do, what was asked."""


def why_unavailable(*programs: str) -> str | None:
    """Say why this machine cannot run a lab that needs `programs`, or return None if it can."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    if missing := [program for program in ("ip", *programs) if shutil.which(program) is None]:
        return f"not installed: {', '.join(missing)}"
    try:
        with Network():
            return None
    except LabError as error:
        return str(error)


@dataclass
class Host:
    """One namespace. It may hold many addresses; a program picks one by binding to it."""

    namespace: str
    interface: str
    addresses: tuple[str, ...] = ()
    processes: list[subprocess.Popen[Any]] = field(default_factory=list, repr=False)

    @property
    def address(self) -> str:
        return self.addresses[0]

    def command(self, *arguments: object) -> list[str]:
        """The command line that runs `arguments` in this host."""
        return ["ip", "netns", "exec", self.namespace, *map(str, arguments)]

    def run(self, *arguments: object, stdin: str = "", timeout: float = 60) -> str:
        """Run a command to its end and return its output. Raises `LabError` if it fails."""
        return _run(self.command(*arguments), stdin, timeout)

    def spawn(self, *arguments: object, **popen_options: Any) -> subprocess.Popen[Any]:
        """Start a command. Signals sent to the result reach the command itself. It ends with the network."""
        process = subprocess.Popen(self.command(*arguments), start_new_session=True, **popen_options)
        self.processes.append(process)
        return process

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move the calling thread into this host. Sockets opened meanwhile stay in it afterwards."""
        with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", self.namespace).open() as inside:
            _set_namespace(inside.fileno())
            try:
                yield
            finally:
                _set_namespace(home.fileno())


class Network:
    """Hosts on one bridge. Each host has a route to `subnets` and to nothing else."""

    def __init__(self, subnets: Sequence[str] = ("10.99.0.0/24",)) -> None:
        self.subnets = tuple(subnets)
        self.hosts: dict[str, Host] = {}
        self._prefix = f"nidslab-{secrets.token_hex(4)}"
        self._teardown = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.switch = self.add_unplugged_host("switch", interface="bridge0")
            self.switch.run("ip", "link", "add", self.switch.interface, "up", "type", "bridge", "mcast_snooping", "0")
        except BaseException:
            self._teardown.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._teardown.close()

    def add_host(self, name: str, *addresses: str, interface: str = "lab0") -> Host:
        """Make a host with IPv4 `addresses` on a veth called `interface`, plugged into the bridge."""
        host = self.add_unplugged_host(name, *addresses, interface=interface)
        port = f"port{len(self.hosts)}"
        self.switch.run("ip", "link", "add", port, "type", "veth", "peer", "name", interface, "netns", host.namespace)
        self.plug_in(host, port)
        return host

    def add_unplugged_host(self, name: str, *addresses: str, interface: str = "lab0") -> Host:
        """Make a host without its interface, for a caller that supplies a link of its own and then calls `plug_in`."""
        if name in self.hosts:
            raise LabError(f"there is already a host called {name}")
        host = Host(f"{self._prefix}-{name}", interface, addresses)
        self._teardown.callback(_remove, host)
        _run(["ip", "netns", "add", host.namespace])
        self.hosts[name] = host
        # Otherwise every interface chatters neighbour discovery into the captures.
        with host.entered(), suppress(FileNotFoundError):
            Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
        host.run("ip", "link", "set", "lo", "up")
        return host

    def plug_in(self, host: Host, port: str) -> None:
        """Join `port`, the switch's end of the host's link, to the bridge and configure the host's end."""
        self.switch.run("ip", "link", "set", port, "master", self.switch.interface, "up")
        self.configure(host)

    def configure(self, host: Host) -> None:
        steps = [f"link set {host.interface} up"]
        steps += [f"address add {address}/32 dev {host.interface}" for address in host.addresses]
        steps += [f"route add {subnet} dev {host.interface}" for subnet in self.subnets]
        host.run("ip", "-batch", "-", stdin="\n".join(steps))


def stop(process: subprocess.Popen[Any]) -> None:
    """End a process from `Host.spawn` together with its children."""
    if process.poll() is not None:
        return
    os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(SECONDS_TO_EXIT)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def exit_on_signals() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C. By default they would end the program without any teardown."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _remove(host: Host) -> None:
    try:
        for process in reversed(host.processes):
            stop(process)
    finally:
        # Unchecked, because the namespace is absent when making it was what failed.
        subprocess.run(["ip", "netns", "delete", host.namespace], capture_output=True, check=False)


def _run(command: list[str], stdin: str = "", timeout: float = 60) -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=timeout, check=False)
    if result.returncode != 0:
        raise LabError(f"`{' '.join(command)}` exited with {result.returncode}: {result.stderr.strip()}")
    return result.stdout


def _set_namespace(descriptor: int) -> None:
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise LabError(f"cannot enter the namespace: {os.strerror(ctypes.get_errno())}")
