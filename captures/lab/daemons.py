"""The servers that are separate programs: dnsmasq and nginx, configured in a temporary folder."""

import os
import subprocess
import time
from pathlib import Path
from random import Random

from captures.lab.chance import heavy_tailed
from captures.lab.lab import Lab
from captures.lab.network import Host, LabError
from captures.lab.site import DOMAIN, WEB_ROLES, server_name

TUNNEL_ZONE = "t.relay.example.net"


def _object_sizes(name: str, count: int, mean: float, spread: float) -> dict[str, int]:
    rng = Random(name)
    return {f"/{name}/{index}": int(heavy_tailed(rng, mean, spread)) for index in range(count)}


# Path -> size of what every web server serves.
ASSETS = _object_sizes("assets", 500, mean=22_000, spread=1.7)
REPLIES = _object_sizes("api", 100, mean=700, spread=1.2)
VIDEO_SEGMENTS = _object_sizes("video", 50, mean=300_000, spread=0.5)
DOWNLOADS = _object_sizes("downloads", 50, mean=2_000_000, spread=1.2)


def make_files(folder: Path) -> Path:
    """Make the files that HTTP and FTP serve. They are sparse, since only their sizes show in a capture."""
    root = folder / "files"
    for name, size in (ASSETS | REPLIES | VIDEO_SEGMENTS | DOWNLOADS).items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.truncate(path, size)
    return root


def start_dns(lab: Lab, folder: Path) -> None:
    """Start the site's caching resolver and the outside one to which it forwards."""
    site, internet = lab.site, lab.site.internet
    outside = ["local=/#/", *(f"cname={alias},{name}" for alias, name in internet.aliases.items())]
    for index, (name, address) in enumerate(internet.addresses.items()):
        ipv6 = f",2001:db8:{index:x}::1" if index % 3 == 0 else ""
        outside.append(f"host-record={name},{address}{ipv6}")
    inside = [f"server={internet.resolver}@{site.servers['dns']}#0", "cache-size=5000", f"local=/{DOMAIN}/"]
    inside += [f"host-record={server_name(role)},{address}" for role, address in site.servers.items()]
    # Not forwarded, so that a tunnel shows as coming from its own source and not from the resolver too.
    inside += [f"local=/{TUNNEL_ZONE}/", f"address=/{TUNNEL_ZONE}/{internet.strangers[0]}"]

    for address, records in [(internet.resolver, outside), (site.servers["dns"], inside)]:
        config = folder / f"dnsmasq-{address}.conf"
        common = ["no-resolv", "no-hosts", "bind-interfaces", f"listen-address={address}", "local-ttl=120"]
        config.write_text("\n".join(common + records) + "\n")
        _start(lab.hosts[address], 53, config, "dnsmasq", "--no-daemon", f"--conf-file={config}")


def start_web(lab: Lab, folder: Path, files: Path) -> None:
    """Start one nginx for the whole outside world and one for the site's web servers."""
    site = lab.site
    outside, inside = lab.hosts[site.internet.resolver], lab.hosts[site.servers["www"]]
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ("-subj", "/CN=lab.example.com")
    inside.run(
        "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", key, "-out", certificate
    )
    for host, addresses in [(outside, ["*"]), (inside, [site.servers[role] for role in WEB_ROLES])]:
        home = folder / host.namespace
        home.mkdir()
        listen = " ".join(f"listen {address}:80; listen {address}:443 ssl;" for address in addresses)
        scratch = " ".join(f"{kind}_temp_path {home};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = home / "nginx.conf"
        config.write_text(f"""
            daemon off; master_process off; user root; pid {home}/pid; error_log stderr;
            events {{ worker_connections 1000; }}
            http {{
                {scratch}
                access_log off; client_max_body_size 0; client_header_timeout 300;
                ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate {certificate}; ssl_certificate_key {key};
                server {{ {listen} root {files}; location = /upload {{ root {home}; dav_methods PUT; }} }}
            }}
        """)
        _start(host, 443, config, "nginx", "-e", "stderr", "-p", home, "-c", config)


def _start(host: Host, port: int, config: Path, *command: object) -> None:
    log = config.with_suffix(".log")
    with log.open("w") as output:
        process = host.spawn(*command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    deadline = time.monotonic() + 30
    while not host.run("ss", "--no-header", "--listening", "--tcp", "sport", "=", port):
        if process.poll() is not None or time.monotonic() > deadline:
            raise LabError(f"{command[0]} did not start: {log.read_text()}")
        time.sleep(0.05)
