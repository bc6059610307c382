"""The plan of a site: its addresses, servers, and the habits of its hosts. The network number decides all of it."""

from dataclasses import dataclass
from random import Random

from captures.lab.chance import heavy_tailed
from captures.lab.internet import SUBNET, Internet, WebSite, plan_internet

DOMAIN = "corp.example.com"
WEB_ROLES = ("www", "shop", "portal", "intranet", "wiki")
SSH_ROLES = ("gateway", "build", "dev", "backup")
ROLES = ("dns", "ntp", "mail", "ftp", "db", "print", *WEB_ROLES, *SSH_ROLES)
ANNEX_SIZE = 8


@dataclass(frozen=True)
class Workstation:
    address: str
    activity: float  # 1 is average
    favourites: list[WebSite]
    apis: list[str]
    one_dns_socket: bool  # glibc asks for A and AAAA from one socket, Windows from two
    uses_ssh: bool
    uses_ftp: bool
    streams: bool
    keeps_push_connection: bool


@dataclass(frozen=True)
class Site:
    network: int
    subnets: list[str]
    servers: dict[str, str]  # role -> address
    office: list[Workstation]
    annex: list[Workstation]  # a second segment, so that some traffic between workstations passes the sensor
    monitor: str
    monitor_period: float
    monitor_checks: list[tuple[str, int]]  # address and port; port 0 is a ping
    backup_client: str
    backup_period: float
    internet: Internet

    @property
    def workstations(self) -> list[Workstation]:
        return self.office + self.annex


def server_name(role: str) -> str:
    return f"{role}.{DOMAIN}"


def plan_site(network: int, *, small: bool = False) -> Site:
    rng = Random(f"site {network}")
    prefix = rng.choice([f"10.{rng.randint(1, 250)}", f"172.{rng.randint(16, 31)}", "192.168"])
    server_net, office_net, annex_net = (f"{prefix}.{third}" for third in rng.sample(range(1, 60), 3))
    internet = plan_internet(rng)

    def addresses(net: str, count: int) -> list[str]:
        return [f"{net}.{last}" for last in rng.sample(range(2, 250), count)]

    servers = dict(zip(ROLES, addresses(server_net, len(ROLES)), strict=True))
    office = addresses(office_net, 32 if small else rng.randint(102, 135))
    monitor, *annex = addresses(annex_net, ANNEX_SIZE + 1)
    checks = [(address, 0) for address in [*servers.values(), *rng.sample(office, rng.randint(3, 9))]]
    checks += [(servers[role], rng.choice([80, 443])) for role in WEB_ROLES]
    checks += [(servers[role], 22) for role in SSH_ROLES]
    checks += [(servers["mail"], 25), (servers["ftp"], 21), (servers["dns"], 53), (servers["print"], 9100)]
    return Site(
        network=network,
        subnets=[f"{prefix}.0.0/16", str(SUBNET)],
        servers=servers,
        office=[_plan_workstation(rng, address, internet) for address in office],
        annex=[_plan_workstation(rng, address, internet) for address in annex],
        monitor=monitor,
        monitor_period=rng.choice([30, 45, 60]),
        monitor_checks=checks,
        backup_client=rng.choice(office),
        backup_period=rng.uniform(150, 240),
        internet=internet,
    )


def _plan_workstation(rng: Random, address: str, internet: Internet) -> Workstation:
    return Workstation(
        address=address,
        activity=heavy_tailed(rng, 1, spread=0.8),
        favourites=rng.sample(internet.web_sites, 5),
        apis=rng.sample(internet.apis, 4),
        one_dns_socket=rng.random() < 0.3,
        uses_ssh=rng.random() < 0.12,
        uses_ftp=rng.random() < 0.08,
        streams=rng.random() < 0.04,
        keeps_push_connection=rng.random() < 0.15,
    )
