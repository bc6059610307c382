"""Harmless activities that look like attacks. They are labelled, so that false alerts on them can be counted."""

import asyncio
from random import Random

from captures.lab.chance import paced
from captures.lab.clients import Client, paced_chunks
from captures.lab.daemons import REPLIES
from captures.lab.services import PASSWORD


async def back_up(client: Client, rng: Random) -> None:
    """The twin of a bulk upload."""
    target, size = client.lab.site.servers["backup"], rng.randint(20_000_000, 45_000_000)
    with client.lab.labels.episode("backup", client.address, target, is_attack=False) as episode:
        async with await client.ssh(target, [PASSWORD]) as ssh:
            store = await ssh.create_process("store", encoding=None)
            async for chunk in paced_chunks(size, size / rng.uniform(4e6, 10e6), rng):
                store.stdin.write(chunk)
                await store.stdin.drain()
                episode.count += len(chunk)
            store.stdin.write_eof()
            await store.wait()


async def poll_hosts(client: Client, rng: Random) -> None:
    """The twin of a sweep and, because it recurs on a fixed period, of a beacon."""
    checks = client.lab.site.monitor_checks

    async def check(target: str, port: int) -> None:
        if port == 0:
            await client.ping(target, 1)
        elif port in (80, 443):
            async with client.web(target, port) as web:
                await web.get(next(iter(REPLIES)))
        else:
            await client.knock(target, port)

    with client.lab.labels.episode("monitoring", client.address, "", is_attack=False) as episode:
        async with asyncio.TaskGroup() as tasks:
            async for step in paced(len(checks), 3, rng):
                tasks.create_task(check(*checks[step]))
                episode.count += 1


async def mistype_password(client: Client, rng: Random) -> None:
    """The twin of password guessing: one to three failures, and then success."""
    role, typing_seconds = rng.choice(["gateway", "build", "dev", "ftp"]), rng.uniform(1, 2.5)
    target, typos = client.lab.site.servers[role], [PASSWORD[:-1]] * rng.randint(1, 3)
    with client.lab.labels.episode("mistyped-password", client.address, target, is_attack=False) as episode:
        episode.count = len(typos)
        if role == "ftp":
            # FTP programs give up after a failure and connect again.
            for password in [*typos, PASSWORD]:
                await client.ftp(target, [password], typing_seconds=typing_seconds)
        else:
            async with await client.ssh(target, [*typos, PASSWORD], typing_seconds=typing_seconds) as ssh:
                await ssh.run(input=f"ls {rng.randint(200, 4000)}\n")
