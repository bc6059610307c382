"""Single things that people and programs do on an ordinary day."""

import asyncio
from random import Random

from captures.lab.chance import fork, heavy_tailed, pick_popular
from captures.lab.clients import Client
from captures.lab.daemons import ASSETS, DOWNLOADS, REPLIES, VIDEO_SEGMENTS
from captures.lab.internet import WebSite, random_domain, random_label
from captures.lab.services import PASSWORD
from captures.lab.site import DOMAIN, Workstation, server_name


async def browse(client: Client, rng: Random, station: Workstation) -> None:
    internal = [WebSite(server_name("intranet"), 80), WebSite(server_name("wiki"), 443)]
    choices = rng.choices([client.lab.site.internet.web_sites, station.favourites, internal], [5, 3, 2])[0]
    page = pick_popular(rng, choices)

    async def load(name: str, port: int, connections: int, rng: Random) -> None:
        await _fetch_assets(client, rng, await client.resolve(name), WebSite(name, port), connections)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(load(page.name, page.port, rng.choice([1, 1, 2, 2, 3, 6]), fork(rng)))
        await asyncio.sleep(heavy_tailed(rng, 0.3, spread=0.5))
        for name in page.third_parties:
            if rng.random() < 0.5:  # the rest is in the browser's cache
                tasks.create_task(load(name, 443, 1, fork(rng)))
            elif rng.random() < 0.6:
                tasks.create_task(client.resolve(name))  # prefetching


async def visit_site(client: Client, rng: Random) -> None:
    """An outsider reads one of the site's public web servers."""
    role = pick_popular(rng, ["www", "shop", "portal"])
    page = WebSite(server_name(role), rng.choice([443, 443, 443, 80]))
    await _fetch_assets(client, rng, client.lab.site.servers[role], page, rng.randint(1, 4))


async def _fetch_assets(client: Client, rng: Random, target: str, page: WebSite, connections: int) -> None:
    async def fetch(rng: Random) -> None:
        async with client.web(target, page.port, page.name) as web:
            cookie_size = int(heavy_tailed(rng, 350))
            for _ in range(round(heavy_tailed(rng, 1.8))):  # none for a connection opened in advance and not needed
                await web.get(rng.choice(list(ASSETS)), min(cookie_size, 4000))
                await asyncio.sleep(heavy_tailed(rng, 0.3, spread=1.8))
            await asyncio.sleep(min(heavy_tailed(rng, 8, spread=1.5), 60))  # keep-alive

    async with asyncio.TaskGroup() as tasks:
        for _ in range(connections):
            tasks.create_task(fetch(fork(rng)))


async def call_api(client: Client, rng: Random, station: Workstation) -> None:
    name = pick_popular(rng, station.apis)
    async with client.web(await client.resolve(name), 80 if name.startswith("ocsp") else 443, name) as web:
        if rng.random() < 0.3:
            await web.put(int(heavy_tailed(rng, 30_000, spread=2.2)) + 1, 0, rng)
        else:
            await web.get(rng.choice(list(REPLIES)), rng.randint(0, 900))


async def download(client: Client, rng: Random) -> None:
    page = pick_popular(rng, client.lab.site.internet.web_sites)
    async with client.web(await client.resolve(page.name), page.port, page.name) as web:
        await web.get(rng.choice(list(DOWNLOADS)))


async def stream_video(client: Client, rng: Random) -> None:
    name = rng.choice(client.lab.site.internet.video_servers)
    async with client.web(await client.resolve(name), 443, name) as web:
        for _ in range(rng.randint(8, 50)):
            await web.get(rng.choice(list(VIDEO_SEGMENTS)), 600)
            await asyncio.sleep(rng.uniform(4, 6))


async def hold_push_connection(client: Client, rng: Random, station: Workstation) -> None:
    name, period = station.apis[0], rng.choice([25, 30, 45, 60])
    async with client.web(await client.resolve(name), 443, name) as web:
        for _ in range(rng.randint(6, 30)):
            await web.get(min(REPLIES, key=REPLIES.__getitem__))
            await asyncio.sleep(period)


async def look_up_only(client: Client, rng: Random) -> None:
    """A look-up that no connection follows. About one in four is for a name that does not exist."""
    missing = [f"wpad.{DOMAIN}", f"{random_label(rng, rng.randint(7, 15))}.{DOMAIN}", f"ww.{random_domain(rng)}"]
    existing = pick_popular(rng, list(client.lab.site.internet.addresses))
    await client.look_up(rng.choice(missing) if rng.random() < 0.25 else existing)


async def connect_in_vain(client: Client, rng: Random) -> None:
    site = client.lab.site
    unanswered = rng.choice(site.internet.firewalled), rng.choice([443, 443, 5223, 8443])
    refused = rng.choice([(site.servers["print"], 631), (site.servers["db"], 5432), (site.servers["wiki"], 8080)])
    await client.knock(*rng.choice([unanswered, refused]), timeout=rng.uniform(2, 8))


async def ping(client: Client, rng: Random) -> None:
    site = client.lab.site
    await client.ping(rng.choice([site.internet.resolver, *site.servers.values()]), rng.randint(2, 10))


async def send_mail(client: Client, rng: Random, target: str) -> None:
    await client.send_mail(target, int(heavy_tailed(rng, 25_000, spread=1.7)))


async def transfer_files(client: Client, rng: Random) -> None:
    await client.ftp(
        await client.resolve(server_name("ftp")),
        [PASSWORD],
        downloads=rng.sample(list(ASSETS), rng.randint(0, 3)),
        upload_size=rng.choice([0, int(heavy_tailed(rng, 200_000))]),
    )


async def use_ssh(client: Client, rng: Random, role: str) -> None:
    """Either a script that runs one command, or a person who types several."""
    scripted = rng.random() < 0.55
    typing_seconds = 0 if scripted else rng.uniform(1, 4)
    async with await client.ssh(client.lab.site.servers[role], [PASSWORD], typing_seconds=typing_seconds) as ssh:
        terminal = await ssh.create_process(encoding=None)
        for _ in range(1 if scripted else rng.randint(2, 9)):
            line = f"{random_label(rng, rng.randint(1, 9))} {int(heavy_tailed(rng, 1500, spread=1.5))}\n"
            for keys in [line] if scripted else line:
                terminal.stdin.write(keys.encode())
                await asyncio.sleep(heavy_tailed(rng, 0.2, spread=0.6))
            if not scripted:
                await asyncio.sleep(heavy_tailed(rng, 15))
        terminal.stdin.write_eof()
        await terminal.wait()
