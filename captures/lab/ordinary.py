"""An ordinary day: who does what, and how often."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random

import asyncssh

from captures.lab import activities, twins
from captures.lab.chance import fork, heavy_tailed
from captures.lab.clients import Client
from captures.lab.lab import Lab
from captures.lab.site import Workstation

Activity = Callable[[Client, Random], Awaitable[None]]
NETWORK_ERRORS = (OSError, EOFError, asyncssh.Error)


class OrdinaryDay:
    def __init__(self, lab: Lab, rng: Random, seconds: float) -> None:
        self.failures: Counter[str] = Counter()
        self._lab, self._rng, self._seconds = lab, rng, seconds
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        """Make traffic until cancelled."""
        async with self._tasks:
            for station in self._lab.site.workstations:
                self._plan_workstation(station)
            self._plan_servers_and_outsiders()
            self._plan_twins()

    def _plan_workstation(self, station: Workstation) -> None:
        servers = self._lab.site.servers
        client = Client(self._lab, station.address, station.one_dns_socket)
        self._now_and_then(client, partial(activities.browse, station=station), 260 / station.activity)
        self._now_and_then(client, partial(activities.call_api, station=station), 260)
        self._now_and_then(client, activities.look_up_only, 100)
        self._now_and_then(client, partial(activities.send_mail, target=servers["mail"]), 2000 / station.activity)
        self._now_and_then(client, activities.connect_in_vain, 1800)
        self._now_and_then(client, activities.download, 7000 / station.activity)
        self._now_and_then(client, activities.ping, 7000)
        self._regularly(client, lambda client, _: client.ask_time(servers["ntp"]), self._rng.choice([64, 256, 1024]))
        if station.uses_ssh:
            self._now_and_then(client, partial(activities.use_ssh, role=self._rng.choice(["build", "dev"])), 350)
        if station.uses_ftp:
            self._now_and_then(client, activities.transfer_files, 350)
        if station.streams:
            self._now_and_then(client, activities.stream_video, 600)
        if station.keeps_push_connection:
            self._regularly(client, partial(activities.hold_push_connection, station=station), 600, first_within=60)

    def _plan_servers_and_outsiders(self) -> None:
        lab, servers, internet = self._lab, self._lab.site.servers, self._lab.site.internet
        self._regularly(Client(lab, servers["ntp"]), lambda client, _: client.ask_time(internet.time_server), 64)
        self._now_and_then(Client(lab, servers["mail"]), partial(activities.send_mail, target=internet.mail_server), 45)
        for index, address in enumerate(internet.visitors[: len(lab.site.office) // 2]):
            visitor = Client(lab, address)
            self._now_and_then(visitor, activities.visit_site, 600)
            if index % 10 == 0:
                self._now_and_then(visitor, partial(activities.send_mail, target=servers["mail"]), 150)
            if index % 15 == 1:
                self._now_and_then(visitor, partial(activities.use_ssh, role="gateway"), 400)

    def _plan_twins(self) -> None:
        lab, site = self._lab, self._lab.site
        early = self._seconds / 4  # so that even a short recording has each of them
        self._regularly(Client(lab, site.backup_client), twins.back_up, site.backup_period, first_within=early)
        self._regularly(Client(lab, site.monitor), twins.poll_hosts, site.monitor_period, first_within=early)
        for index, station in enumerate(self._rng.sample(site.workstations, 1 + int(self._seconds / 150))):
            start = self._rng.uniform(0, self._seconds - 20 if index else early)
            self._repeat(Client(lab, station.address), twins.mistype_password, start, lambda _: 2 * self._seconds)

    def _now_and_then(self, client: Client, activity: Activity, mean_gap: float) -> None:
        first = self._rng.expovariate(1 / mean_gap)
        self._repeat(client, activity, first, lambda rng: heavy_tailed(rng, mean_gap))

    def _regularly(self, client: Client, activity: Activity, period: float, first_within: float | None = None) -> None:
        first = self._rng.uniform(0, min(period, first_within or period))
        self._repeat(client, activity, first, lambda _: period)

    def _repeat(self, client: Client, activity: Activity, first: float, gap: Callable[[Random], float]) -> None:
        async def repeat(rng: Random) -> None:
            await asyncio.sleep(first)
            while True:
                self._tasks.create_task(self._attempt(client, activity, fork(rng)))
                await asyncio.sleep(gap(rng))

        self._tasks.create_task(repeat(fork(self._rng)))

    async def _attempt(self, client: Client, activity: Activity, rng: Random) -> None:
        try:
            await activity(client, rng)
        except* NETWORK_ERRORS as errors:
            # One broken connection is no reason to lose a long recording.
            self.failures.update(repr(error) for error in errors.exceptions)
