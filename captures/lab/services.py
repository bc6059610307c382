"""The servers that run inside the recorder: SSH, FTP, SMTP and NTP."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import asyncssh
from aiosmtpd.handlers import Sink
from aiosmtpd.smtp import SMTP
from pyftpdlib.authorizers import DummyAuthorizer  # type: ignore[import-untyped]
from pyftpdlib.handlers import FTPHandler  # type: ignore[import-untyped]
from pyftpdlib.ioloop import IOLoop  # type: ignore[import-untyped]
from pyftpdlib.servers import FTPServer  # type: ignore[import-untyped]

from captures.lab.lab import Lab
from captures.lab.site import SSH_ROLES, server_name

# The one account of the lab's SSH and FTP servers. It exists nowhere else and has no shell.
USER, PASSWORD = "staff", "correct-horse"
FAILED_LOGIN_DELAY = 1.5
NTP_EPOCH_OFFSET = 2_208_988_800


@asynccontextmanager
async def serving(lab: Lab, files: Path) -> AsyncIterator[None]:
    loop, site = asyncio.get_running_loop(), lab.site
    async with AsyncExitStack() as stack:
        host_key = asyncssh.generate_private_key("ssh-ed25519")
        for role in SSH_ROLES:
            ssh = await asyncssh.listen(
                sock=lab.bound_socket(site.servers[role], 22),
                server_factory=_PasswordServer,
                server_host_keys=[host_key],
                process_factory=_terminal,
                encoding=None,
                gss_host=None,
                config=None,
            )
            stack.callback(ssh.close)
        for address in (site.servers["mail"], site.internet.mail_server):
            mail = await loop.create_server(
                lambda: SMTP(Sink(), hostname=server_name("mail")), sock=lab.bound_socket(address, 25)
            )
            stack.callback(mail.close)
        for address in (site.servers["ntp"], site.internet.time_server):
            ntp, _ = await loop.create_datagram_endpoint(
                _TimeServer, sock=lab.bound_socket(address, 123, socket.SOCK_DGRAM)
            )
            stack.callback(ntp.close)
        stack.enter_context(_serving_ftp(lab, files))
        yield


def ntp_timestamp() -> bytes:
    return (int((time.time() + NTP_EPOCH_OFFSET) * 2**32) % 2**64).to_bytes(8)


class _PasswordServer(asyncssh.SSHServer):
    def password_auth_supported(self) -> bool:
        return True

    async def validate_password(self, username: str, password: str) -> bool:
        if (username, password) == (USER, PASSWORD):
            return True
        await asyncio.sleep(FAILED_LOGIN_DELAY)
        return False


async def _terminal(process: asyncssh.SSHServerProcess[bytes]) -> None:
    """`store` swallows its input. Otherwise keys are echoed, and the line `... N` prints N bytes."""
    line = b""
    with suppress(asyncssh.Error, OSError):
        while typed := await process.stdin.read(1 << 20):
            if process.command == "store":
                continue
            process.stdout.write(typed)
            *finished, line = (line + typed).split(b"\n")
            for command in finished:
                process.stdout.write(bytes(int(command.split()[-1])))
        process.exit(0)


class _TimeServer(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        version_4_server_stratum_2 = b"\x24\x02\x06\xe9"
        now = ntp_timestamp()
        self._transport.sendto(version_4_server_stratum_2 + bytes(12) + now + data[40:48] + now + now, addr)


@contextmanager
def _serving_ftp(lab: Lab, files: Path) -> Iterator[None]:
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())  # or it sets up logging of every command
    authorizer = DummyAuthorizer()
    authorizer.add_user(USER, PASSWORD, str(files), perm="elrw")
    handler = type("Handler", (FTPHandler,), {"authorizer": authorizer, "auth_failed_timeout": FAILED_LOGIN_DELAY})
    address = lab.site.servers["ftp"]
    server = FTPServer(lab.bound_socket(address, 21), handler, ioloop=IOLoop())
    stopping = threading.Event()

    def serve() -> None:
        # The thread stays in the host because the server opens a socket for each transfer.
        with lab.hosts[address].entered():
            while not stopping.is_set():
                server.ioloop.loop(timeout=0.1, blocking=False)
            server.close_all()

    thread = threading.Thread(target=serve, name="ftp")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
