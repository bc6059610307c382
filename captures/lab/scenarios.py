"""Which attacks a recording holds: who attacks what, when and how hard."""

from dataclasses import dataclass, replace
from random import Random

from captures.lab.attacks import Attack
from captures.lab.forged import FORGED_SYN_FLOOD, MOST_SOURCES
from captures.lab.network import LabError
from captures.lab.site import Site, plan_site

QUIET_SECONDS = 65
CLOSING_SECONDS = 35  # left free at the end, for attacks that overrun
DEFAULT_MINUTES = {"ordinary": 10, "attacks": 10, "demo": 4}
FEWEST_MINUTES = {"ordinary": 0.1, "attacks": 5, "demo": 4}
DEFAULT_FORGED_SOURCES = 30_000
DEMO_FORGED_SOURCES = 2_000


@dataclass(frozen=True)
class Scenario:
    site: Site
    seed: int
    seconds: float
    attacks: list[Attack]


def plan_scenario(name: str, network: int, seed: int, minutes: float, forged_sources: int | None = None) -> Scenario:
    if minutes < FEWEST_MINUTES[name]:
        raise LabError(f"the {name} scenario needs at least {FEWEST_MINUTES[name]} minutes")
    if forged_sources is not None and not 1 <= forged_sources <= MOST_SOURCES:
        raise LabError(f"a forged flood has between 1 and {MOST_SOURCES:,} sources")
    site, seconds, rng = plan_site(network, small=name == "demo"), minutes * 60, Random(f"attacks {network} {seed}")
    attacks = []
    if name == "attacks":
        attacks = _every_attack(site, rng, seconds, forged_sources or DEFAULT_FORGED_SOURCES)
    elif name == "demo":
        attacks = _demo_attacks(site, rng, forged_sources or DEMO_FORGED_SOURCES)
    return Scenario(site, seed, seconds, attacks)


def _demo_attacks(site: Site, rng: Random, forged_sources: int) -> list[Attack]:
    scanner, guesser = rng.choice(site.office).address, rng.choice(site.internet.strangers)
    return [
        Attack("fast-scan", scanner, (site.servers["intranet"],), 0, start=78, seconds=4, count=1000),
        Attack("ssh-guessing", guesser, (site.servers["gateway"],), 22, start=120, seconds=30, count=45),
        Attack(FORGED_SYN_FLOOD, "", (site.servers["www"],), 443, start=190, seconds=10, count=forged_sources),
    ]


def _every_attack(site: Site, rng: Random, seconds: float, forged_sources: int) -> list[Attack]:
    uniform, randint, choice = rng.uniform, rng.randint, rng.choice
    insiders = [station.address for station in site.office if station.address != site.backup_client]
    rng.shuffle(insiders)
    insider, stranger = insiders.pop, rng.sample(site.internet.strangers, len(site.internet.strangers)).pop
    syn_victim, forged_victim, slow_victim = rng.sample(["www", "shop", "portal"], 3)
    fast_target, slow_target, udp_victim = rng.sample(["intranet", "wiki", "mail", "db", "dev"], 3)
    window = seconds - QUIET_SECONDS - CLOSING_SECONDS

    def anyone() -> str:
        return choice([insider, stranger])()

    def attack(kind: str, source: str, target: str, port: int, seconds: float, count: int) -> Attack:
        """`target` is a role or an address."""
        start = QUIET_SECONDS + uniform(0, window - seconds)
        return Attack(kind, source, (site.servers.get(target, target),), port, start, seconds, count)

    office = tuple(station.address for station in site.office)
    sweeper = choice([choice(site.annex).address, stranger()])  # from the office itself, it would not pass the sensor
    brief = [
        attack("fast-scan", anyone(), fast_target, 0, uniform(1.5, 8), 1000),
        Attack("sweep", sweeper, office, choice([0, 22, 445, 3389]), 0, uniform(3, 15), len(office)),
        attack("syn-flood", stranger(), syn_victim, choice([80, 443]), uniform(5, 12), randint(2000, 3000)),
        attack("udp-flood", anyone(), udp_victim, choice([0, 80, 5060]), uniform(5, 12), randint(2500, 4000)),
        attack(FORGED_SYN_FLOOD, "", forged_victim, choice([80, 443]), uniform(10, 20), forged_sources),
        attack("ssh-guessing", stranger(), "gateway", 22, uniform(25, 60), randint(30, 60)),
        attack("ftp-guessing", anyone(), "ftp", 21, uniform(25, 60), randint(30, 60)),
        attack("bulk-upload", insider(), stranger(), 443, uniform(25, 50), randint(100_000_000, 140_000_000)),
    ]
    scan_seconds, beacon_seconds = window * uniform(0.9, 1), window * uniform(0.8, 1)
    lasting = [
        attack("slow-scan", anyone(), slow_target, 0, scan_seconds, int(scan_seconds / uniform(6, 8.5))),
        attack("beacon", insider(), stranger(), choice([80, 443]), beacon_seconds, int(beacon_seconds / uniform(6, 9))),
        attack("slow-http", stranger(), slow_victim, 80, uniform(110, 150), randint(100, 200)),
        attack("dns-tunnel", insider(), "dns", 53, uniform(60, 120), randint(200, 400)),
        attack("icmp-tunnel", insider(), stranger(), 0, uniform(60, 120), randint(200, 400)),
    ]
    # The brief attacks start in turn, so that they do not pile up by chance.
    rng.shuffle(brief)
    turn = (window - max(each.seconds for each in brief)) / len(brief)
    starts = [QUIET_SECONDS + turn * (index + uniform(0.2, 1)) for index in range(len(brief))]
    return lasting + [replace(each, start=start) for each, start in zip(brief, starts, strict=True)]
