"""Draws the flows of a capture: who talks to whom, when, and in how many packets."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.traffic.mixes import Content, Mix

Integers = NDArray[np.int64]

MICROSECONDS = 1_000_000
FIRST_EPHEMERAL_PORT = 49_152
EPHEMERAL_PORTS = 16_384
LARGEST_FLOW_SHARE = 0.02  # Keeps one elephant from being most of a small capture.
LONGEST_WAIT_SHARE = 0.3  # Of the capture's time, for a flow's pauses and again for its round trips.
FLOWS_PER_DRAW = 10_000


def draw_flows(mix: Mix, packets: int, random: np.random.Generator) -> pd.DataFrame:
    """One row per flow, by start time, with its service's fields. Times are in microseconds."""
    flows = _draw_lengths(mix, packets, random)
    count = len(flows)

    flows["client"] = random.integers(mix.clients, size=count)
    flows["server"] = draw_zipf(flows["servers"].to_numpy(), random)
    # Ports count up on each client, as random ones would now and then merge two flows.
    first_ports = random.integers(EPHEMERAL_PORTS, size=mix.clients)[flows["client"]]
    flows["client_port"] = FIRST_EPHEMERAL_PORT + (first_ports + flows.groupby("client").cumcount()) % EPHEMERAL_PORTS
    flows["tagged"] = flows["client"] < mix.vlan_share * mix.clients
    flows["tunnel"] = np.array(mix.tunnels, np.int8)[flows["client"] % len(mix.tunnels)]
    flows["ipv6"] = random.random(count) < mix.ipv6_share
    flows["reset"] = random.random(count) < mix.reset_share
    flows["upload"] = (random.random(count) < mix.upload_share) & flows["content"].isin([Content.TLS, Content.QUIC])
    flows["client_sequence"], flows["server_sequence"] = random.integers(2**32, size=(2, count))
    flows["dns_name"] = draw_zipf(np.full(count, mix.dns_names), random)

    span = mix.seconds * MICROSECONDS
    flows["exchange_packets"] = 1 + np.maximum(3 * flows["reply_windows"], 1)
    exchanges = np.ceil(flows["packets"] / flows["exchange_packets"])
    longest_wait = LONGEST_WAIT_SHARE * span / exchanges
    flows["round_trip"] = np.minimum(random.lognormal(np.log(20_000), 0.8, count), longest_wait)
    flows["pause"] = np.minimum(flows["pause_seconds"] * MICROSECONDS, longest_wait)
    expected_duration = exchanges * (flows["round_trip"] + flows["pause"])
    flows["start"] = (random.random(count) * (span - expected_duration)).astype(np.int64)
    return flows.sort_values("start", kind="stable", ignore_index=True)


def draw_zipf(choices: Integers, random: np.random.Generator) -> Integers:
    """For each entry, a rank below it, with a chance of about 1 / (rank + 1)."""
    return ((choices + 1) ** random.random(len(choices))).astype(np.int64) - 1


def _draw_lengths(mix: Mix, packets: int, random: np.random.Generator) -> pd.DataFrame:
    services = pd.DataFrame(map(asdict, mix.services)).drop(columns="name")
    chances = services["share"] / services["share"].sum()
    draws = []
    missing = packets
    while missing > 0:
        flows = services.iloc[random.choice(len(services), FLOWS_PER_DRAW, p=chances)]
        extra = flows["median_extra_packets"] * random.lognormal(0, flows["tail"])
        lengths = flows["least_packets"] + np.minimum(extra, LARGEST_FLOW_SHARE * packets).astype(np.int64)
        # The flow that reaches the total is cut short, and those after it are dropped.
        room = missing - (lengths.cumsum() - lengths)
        draws.append(flows.assign(packets=np.minimum(lengths, room)).query("packets > 0"))
        missing -= draws[-1]["packets"].sum()
    return pd.concat(draws, ignore_index=True)
