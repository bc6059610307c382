"""What a site sees of the outside world: names, addresses and web sites, all from reserved ranges."""

import string
from dataclasses import dataclass
from ipaddress import IPv4Network
from random import Random

from captures.lab.chance import pick_popular

SUBNET = IPv4Network("198.18.0.0/15")
WORDS = (
    "air atlas bank blue book bright cart city cloud code craft daily data desk drive east field flow forum fresh "
    "green hub job lake learn link mail map market media metro news north note office open parcel pay photo pixel "
    "post press quick river shop soft sport star stone store sun team tech time trade travel wave weather wiki work"
)


@dataclass(frozen=True)
class WebSite:
    name: str
    port: int
    third_parties: tuple[str, ...] = ()


@dataclass(frozen=True)
class Internet:
    addresses: dict[str, str]
    aliases: dict[str, str]
    web_sites: list[WebSite]  # most popular first
    apis: list[str]
    video_servers: list[str]
    resolver: str
    time_server: str
    mail_server: str
    firewalled: list[str]  # these never answer TCP
    visitors: list[str]
    strangers: list[str]  # no ordinary traffic involves these

    @property
    def hosts(self) -> list[str]:
        services = [self.resolver, self.time_server, self.mail_server]
        return sorted({*self.addresses.values(), *services, *self.firewalled, *self.visitors, *self.strangers})


def random_label(rng: Random, length: int, alphabet: str = string.ascii_lowercase + string.digits) -> str:
    return "".join(rng.choices(alphabet, k=length))


def random_domain(rng: Random) -> str:
    name = rng.choice(["", "", "-"]).join(rng.sample(WORDS.split(), rng.choice([1, 2, 2, 2])))
    return f"{name}.{rng.choice(['test', 'test', 'example'])}"


def plan_internet(rng: Random) -> Internet:
    unused = [str(SUBNET[index]) for index in rng.sample(range(1, SUBNET.num_addresses - 1), 600)]

    def take(count: int) -> list[str]:
        return [unused.pop() for _ in range(count)]

    def names(count: int, *prefixes: str) -> list[str]:
        return [f"{rng.choice(prefixes)}{random_domain(rng)}" for _ in range(count)]

    networks = names(6, "")
    edges = [_edge_name(rng, rng.choice(networks)) for _ in range(60)]
    assets = names(70, "cdn.", "static.", "img.", "fonts.", "analytics.", "ads.", "assets.")
    fronts = names(130, "www.", "www.", "www.", "", "app.", "docs.", "login.")
    apis = names(24, "api.", "update.", "telemetry.", "sync.", "push.", "events.data.", "ocsp.")
    video_servers = [f"r{index}---sn-{random_label(rng, 8)}.video.{networks[0]}" for index in range(6)]

    aliases = {name: rng.choice(edges) for name in assets + fronts if rng.random() < 0.3}
    addresses = {name: unused.pop() for name in edges + assets + fronts + apis + video_servers if name not in aliases}
    embedded = rng.sample(assets + edges, len(assets + edges))
    web_sites = [
        WebSite(
            name,
            port=443 if rng.random() < 0.88 else 80,
            third_parties=tuple(dict.fromkeys(pick_popular(rng, embedded) for _ in range(rng.randint(1, 12)))),
        )
        for name in fronts
    ]
    resolver, time_server, mail_server = take(3)
    return Internet(
        addresses=addresses,
        aliases=aliases,
        web_sites=web_sites,
        apis=apis,
        video_servers=video_servers,
        resolver=resolver,
        time_server=time_server,
        mail_server=mail_server,
        firewalled=take(5),
        visitors=take(60),
        strangers=take(16),
    )


def _edge_name(rng: Random, network: str) -> str:
    """A machine-made name, as content delivery networks use. These are what a DNS tunnel detector trips over."""
    region = f"{rng.choice(['eu-west', 'us-east', 'ap-south'])}-{rng.randint(1, 3)}"
    forms = [
        f"d{random_label(rng, 13)}",
        f"e{rng.randint(100, 99999)}.dsc{random_label(rng, 1)}.edge",
        f"{rng.choice(WORDS.split())}-prod-{rng.randint(10**8, 10**10)}.{region}.elb",
        f"{random_label(rng, 32, '0123456789abcdef')}.frame",
    ]
    return f"{rng.choices(forms, [4, 4, 2, 1])[0]}.{network}"
