"""Playing a scenario in a fresh lab and storing its capture and labels."""

import asyncio
import logging
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from random import Random

from captures.lab import daemons, pcap
from captures.lab.attacks import launch
from captures.lab.chance import fork
from captures.lab.forged import FORGED_SYN_FLOOD, forge_syn_flood
from captures.lab.lab import Lab, build_lab
from captures.lab.labels import labels_path
from captures.lab.network import Network
from captures.lab.ordinary import OrdinaryDay
from captures.lab.scenarios import Scenario
from captures.lab.services import serving

PROGRAMS = ("ss", "sysctl", "tcpdump", "nmap", "ping", "nginx", "dnsmasq", "openssl")
BLOCKING_CLIENTS = 32

logger = logging.getLogger(__name__)


def record(scenario: Scenario, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    rng = Random(f"traffic {scenario.site.network} {scenario.seed}")
    with tempfile.TemporaryDirectory(prefix="nidslab-") as folder, Network(scenario.site.subnets) as network:
        raw = Path(folder, "raw.pcap")
        lab, start = asyncio.run(_record_raw(scenario, network, raw, fork(rng)))
        floods = [attack for attack in scenario.attacks if attack.kind == FORGED_SYN_FLOOD]
        forged = [forge_syn_flood(lab, flood, start, rng) for flood in floods]
        lab.labels.write(labels_path(output))
        pcap.store(chain(pcap.read_packets(raw), *forged), output)


async def _record_raw(scenario: Scenario, network: Network, raw: Path, rng: Random) -> tuple[Lab, float]:
    """Return the lab, which holds the labels, and the time at which traffic started."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(BLOCKING_CLIENTS))
    folder = raw.parent
    with build_lab(network, scenario.site) as lab:
        files = daemons.make_files(folder)
        daemons.start_dns(lab, folder)
        daemons.start_web(lab, folder, files)
        day = OrdinaryDay(lab, fork(rng), scenario.seconds)
        async with serving(lab, files), asyncio.TaskGroup() as tasks:
            # The capture stops before the traffic does, so that it does not end with every connection closing at once.
            with pcap.capturing(network.switch, raw):
                start = time.time()
                traffic = tasks.create_task(day.run())
                attacks = [
                    tasks.create_task(launch(lab, attack, fork(rng)))
                    for attack in scenario.attacks
                    if attack.kind != FORGED_SYN_FLOOD
                ]
                await asyncio.wait([tasks.create_task(asyncio.sleep(scenario.seconds)), *attacks])
            failures = day.failures.copy()
            traffic.cancel()
    for failure, count in failures.most_common():
        logger.warning("%d ordinary connection(s) failed with %s", count, failure)
    return lab, start
