"""One client for each protocol. Ordinary traffic and attacks share them, so no client gives an attack away."""

import asyncio
import ftplib
import io
import smtplib
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from random import Random

import asyncssh
import dns.message
import dns.rdatatype

from captures.lab.chance import paced
from captures.lab.lab import Lab
from captures.lab.services import USER, ntp_timestamp

TIMEOUT = 10
DNS_CACHE_SECONDS = 60
CHUNK = 256 * 1024

# The lab's one self-signed certificate stands in for every name.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS.check_hostname = False
TLS.verify_mode = ssl.CERT_NONE
TLS.set_alpn_protocols(["http/1.1"])


@dataclass
class WebConnection:
    name: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def get(self, path: str, cookie_size: int = 0) -> None:
        self.writer.write(self.head("GET", path, f"Cookie: id={'x' * cookie_size}") + b"\r\n")
        await self._read_response()

    async def put(self, size: int, seconds: float, rng: Random) -> None:
        self.writer.write(self.head("PUT", "/upload", f"Content-Length: {size}") + b"\r\n")
        async for chunk in paced_chunks(size, seconds, rng):
            self.writer.write(chunk)
            await self.writer.drain()
        await self._read_response()

    def head(self, method: str, path: str, header: str) -> bytes:
        """A request without the empty line that ends its headers."""
        lines = [f"{method} {path} HTTP/1.1", f"Host: {self.name}", "User-Agent: Mozilla/5.0", "Accept: */*", header]
        return "".join(f"{line}\r\n" for line in lines).encode()

    async def _read_response(self) -> None:
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        if not head.startswith(b"http/1.1 2"):
            raise ConnectionError(f"{self.name} answered {head.splitlines()[0].decode()}")
        _, found, rest = head.partition(b"content-length:")
        await self.reader.readexactly(int(rest.split()[0]) if found else 0)


@dataclass
class Client:
    """Everything that the host at `address` can do."""

    lab: Lab
    address: str
    one_dns_socket: bool = True
    _dns_cache: dict[str, tuple[str, float]] = field(default_factory=dict)

    async def look_up(self, name: str, types: Sequence[str] = ("A", "AAAA")) -> str | None:
        """Ask the site's resolver, and return the IPv4 address if there is one."""
        loop, found = asyncio.get_running_loop(), None
        with ExitStack() as stack:
            sockets: list[socket.socket] = []
            for record_type in types:
                if sockets and self.one_dns_socket:
                    sockets.append(sockets[0])
                else:
                    sockets.append(stack.enter_context(await self.udp(self.lab.site.servers["dns"], 53)))
                sockets[-1].send(dns.message.make_query(name, record_type).to_wire())
            for connection in sockets:
                reply = dns.message.from_wire(await asyncio.wait_for(loop.sock_recv(connection, 4096), TIMEOUT))
                for records in reply.answer:
                    if records.rdtype == dns.rdatatype.A:
                        found = str(records[0])
        return found

    async def resolve(self, name: str) -> str:
        address, expiry = self._dns_cache.get(name, ("", 0))
        if time.monotonic() > expiry:
            if (found := await self.look_up(name)) is None:
                raise ConnectionError(f"{name} has no address")
            address = found
            self._dns_cache[name] = address, time.monotonic() + DNS_CACHE_SECONDS
        return address

    async def udp(self, target: str, port: int) -> socket.socket:
        return await self.lab.connect(self.address, target, port, socket.SOCK_DGRAM)

    async def raw(self, target: str, protocol: int) -> socket.socket:
        """A socket for self-made transport headers. The kernel writes the IP header, so the source is the real one."""
        return await self.lab.connect(self.address, target, 0, socket.SOCK_RAW, protocol)

    @asynccontextmanager
    async def web(self, target: str, port: int, name: str = "") -> AsyncIterator[WebConnection]:
        connection = await self.lab.connect(self.address, target, port)
        if port == 443:
            reader, writer = await asyncio.open_connection(sock=connection, ssl=TLS, server_hostname=name)
        else:
            reader, writer = await asyncio.open_connection(sock=connection)
        with closing(writer):
            yield WebConnection(name or target, reader, writer)

    async def knock(self, target: str, port: int, timeout: float = 4) -> None:
        """Connect and hang up. A refusal or silence is as good as an answer."""
        with suppress(ConnectionRefusedError, TimeoutError):
            connection = await self.lab.connect(self.address, target, port, timeout=timeout)
            with connection:
                await asyncio.wait_for(asyncio.get_running_loop().sock_recv(connection, 1024), 0.2)

    async def ping(self, target: str, count: int) -> None:
        await self.lab.run(self.address, ["ping", "-n", "-c", count, "-W", 3, "-I", self.address], target)

    async def ask_time(self, target: str) -> None:
        with await self.udp(target, 123) as connection:
            connection.send(b"\x23" + bytes(39) + ntp_timestamp())
            await asyncio.wait_for(asyncio.get_running_loop().sock_recv(connection, 128), TIMEOUT)

    async def ssh(
        self, target: str, passwords: Sequence[str], user: str = USER, typing_seconds: float = 0
    ) -> asyncssh.SSHClientConnection:
        """Try `passwords` on one connection. Raises `asyncssh.PermissionDenied` if none is right."""
        return await asyncssh.connect(
            target,
            sock=await self.lab.connect(self.address, target, 22),
            username=user,
            client_factory=lambda: _Typist(passwords, typing_seconds),
            preferred_auth="password",
            # Nothing is read from the machine's own SSH set-up.
            config=None,
            known_hosts=None,
            client_keys=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
        )

    async def ftp(
        self,
        target: str,
        passwords: Sequence[str],
        user: str = USER,
        typing_seconds: float = 0,
        downloads: Sequence[str] = (),
        upload_size: int = 0,
    ) -> None:
        """Try `passwords` on one connection and, if one is right, list the top folder and transfer files."""

        def session() -> None:
            with ftplib.FTP(target, timeout=TIMEOUT, source_address=(self.address, 0)) as ftp:
                for password in passwords:
                    time.sleep(typing_seconds)
                    with suppress(ftplib.error_perm):
                        ftp.login(user, password)
                        break
                else:
                    return
                ftp.nlst()
                for path in downloads:
                    ftp.retrbinary(f"RETR {path}", lambda _: None, CHUNK)
                if upload_size:
                    ftp.storbinary("STOR upload", io.BytesIO(bytes(upload_size)), CHUNK)

        await self.lab.in_thread(self.address, target, session)

    async def send_mail(self, target: str, size: int) -> None:
        def session() -> None:
            with smtplib.SMTP(target, 25, f"[{self.address}]", TIMEOUT, (self.address, 0)) as smtp:
                body = ("x" * 76 + "\r\n") * (size // 78 + 1)
                smtp.sendmail("sender@example.com", "recipient@example.org", f"Subject: Report\r\n\r\n{body}")

        await self.lab.in_thread(self.address, target, session)


async def paced_chunks(size: int, seconds: float, rng: Random) -> AsyncIterator[bytes]:
    async for step in paced(-(-size // CHUNK), seconds, rng):
        yield bytes(min(CHUNK, size - step * CHUNK))


class _Typist(asyncssh.SSHClient):
    def __init__(self, passwords: Sequence[str], typing_seconds: float) -> None:
        self._passwords = list(passwords)
        self._typing_seconds = typing_seconds

    async def password_auth_requested(self) -> str | None:
        if not self._passwords:
            return None
        await asyncio.sleep(self._typing_seconds)
        return self._passwords.pop(0)
