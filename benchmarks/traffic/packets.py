"""Plays flows out as packets: direction, time, TCP flags and numbers, and which payload each carries."""

import math
from collections.abc import Iterator
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.traffic.flows import Integers
from benchmarks.traffic.mixes import Content, Transport
from benchmarks.traffic.payloads import FULL_SIZE, NO_PAYLOAD, SMALLEST_SIZE, Payloads

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
HANDSHAKE_PACKETS = 3
PACKETS_PER_BATCH = 100_000
BACK_TO_BACK_MICROSECONDS = 120


class Step(IntEnum):
    OPEN = 0
    ACCEPT = 1
    REFUSE = 2
    CONFIRM = 3
    REQUEST = 4
    REPLY = 5
    REPLY_END = 6
    DELAYED_ACK = 7
    CLIENT_CLOSE = 8
    SERVER_CLOSE = 9
    ABORT = 10


# Whether the server sends it, and its TCP flags.
STEPS = {
    Step.OPEN: (False, SYN),
    Step.ACCEPT: (True, SYN | ACK),
    Step.REFUSE: (True, RST | ACK),
    Step.CONFIRM: (False, ACK),
    Step.REQUEST: (False, PSH | ACK),
    Step.REPLY: (True, ACK),
    Step.REPLY_END: (True, PSH | ACK),
    Step.DELAYED_ACK: (False, ACK),
    Step.CLIENT_CLOSE: (False, FIN | ACK),
    Step.SERVER_CLOSE: (True, FIN | ACK),
    Step.ABORT: (False, RST | ACK),
}
SENT_BY_SERVER, FLAGS = np.array([STEPS[step] for step in Step]).T


class FlowColumns:
    """The columns of the flow table, read with one value per packet."""

    def __init__(self, flows: pd.DataFrame, flow_of_packet: Integers) -> None:
        self._flows = flows
        self._flow_of_packet = flow_of_packet

    def __getitem__(self, column: str) -> NDArray[np.int64]:
        return self._flows[column].to_numpy()[self._flow_of_packet]


def packets_in_time_order(
    flows: pd.DataFrame, payloads: Payloads, random: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Holds only one batch of flows and what remains of earlier ones, however long the capture is."""
    waiting = None
    batch_flows = math.ceil(PACKETS_PER_BATCH / flows["packets"].mean())
    for first in range(0, len(flows), batch_flows):
        batch = flows.iloc[first : first + batch_flows]
        packets = pd.concat([waiting, _play(batch, payloads, random)]).sort_values("time", kind="stable")
        settled = packets["time"] < batch["start"].iloc[-1]  # Later batches start no earlier than this.
        yield packets[settled]
        waiting = packets[~settled]
    if waiting is not None:
        yield waiting


def _play(flows: pd.DataFrame, payloads: Payloads, random: np.random.Generator) -> pd.DataFrame:
    row = np.repeat(np.arange(len(flows)), flows["packets"])
    flow = FlowColumns(flows, row)
    position = np.arange(len(row)) - np.searchsorted(row, row)

    def earlier_in_flow(amounts: Integers) -> Integers:
        before = np.cumsum(amounts) - amounts
        return before - before[np.arange(len(row)) - position]

    step = _steps(flow, position)
    in_exchange = (step >= Step.REQUEST) & (step <= Step.DELAYED_ACK)
    from_server = SENT_BY_SERVER[step] ^ (flow["upload"] & in_exchange)
    payload = _choose_payloads(flow, step, payloads, random)
    gaps = _draw_gaps(flow, step, random)

    consumed = payloads.sizes[payload] + (FLAGS[step] & (SYN | FIN) != 0)
    client_next = flow["client_sequence"] + earlier_in_flow(consumed * (1 - from_server))
    server_next = flow["server_sequence"] + earlier_in_flow(consumed * from_server)
    return pd.DataFrame(
        {
            "time": flow["start"] + earlier_in_flow(gaps) + gaps,
            "flow": flows.index[row],
            "position": position,
            "from_server": from_server.astype(bool),
            "flags": FLAGS[step],
            "sequence": np.where(from_server, server_next, client_next) * (step != Step.REFUSE),
            "acknowledged": np.where(from_server, client_next, server_next) * (step != Step.OPEN),
            "payload": payload,
        }
    )


def _steps(flow: FlowColumns, position: Integers) -> Integers:
    tcp = flow["transport"] == Transport.TCP
    closes = tcp & (flow["packets"] > 2 * HANDSHAKE_PACKETS)  # A flow that was cut short stays open.
    by_fin = closes & ~flow["reset"]
    remaining = flow["packets"] - 1 - position
    exchange_packets = flow["exchange_packets"]
    in_exchange = (position - HANDSHAKE_PACKETS * tcp) % exchange_packets
    first_match = [
        (tcp & (position == 0), Step.OPEN),
        (tcp & (flow["content"] == Content.NONE), Step.REFUSE),
        (tcp & (position == 1), Step.ACCEPT),
        (tcp & (position == 2), Step.CONFIRM),
        (by_fin & (remaining == 2), Step.CLIENT_CLOSE),
        (by_fin & (remaining == 1), Step.SERVER_CLOSE),
        (by_fin & (remaining == 0), Step.CONFIRM),
        (closes & (remaining == 0), Step.ABORT),
        (in_exchange == 0, Step.REQUEST),
        (in_exchange % 3 == 0, Step.DELAYED_ACK),
        (in_exchange >= exchange_packets - 2, Step.REPLY_END),
    ]
    conditions, steps = zip(*first_match, strict=True)
    return np.select(conditions, steps, Step.REPLY)


def _choose_payloads(flow: FlowColumns, step: Integers, payloads: Payloads, random: np.random.Generator) -> Integers:
    small_size = np.minimum(SMALLEST_SIZE + random.exponential(150, len(step)).astype(np.int64), FULL_SIZE)
    # Most replies end on a full packet too, which gives the two peaks of real packet sizes.
    full = (step == Step.REPLY) | ((step == Step.REPLY_END) & (random.random(len(step)) < 0.6))
    size = np.select([full, step == Step.DELAYED_ACK], [FULL_SIZE, SMALLEST_SIZE], small_size)
    variant = np.where(flow["content"] == Content.DNS, flow["dns_name"], size)
    has_payload = (flow["transport"] != Transport.TCP) | np.isin(step, [Step.REQUEST, Step.REPLY, Step.REPLY_END])
    return np.where(has_payload, payloads.find(flow["content"], variant, SENT_BY_SERVER[step]), NO_PAYLOAD)


def _draw_gaps(flow: FlowColumns, step: Integers, random: np.random.Generator) -> Integers:
    """Microseconds since the flow's previous packet, as seen next to the clients."""
    previous = np.roll(step, 1)
    awaits_server = (previous == Step.REQUEST) | np.isin(step, [Step.ACCEPT, Step.REFUSE, Step.SERVER_CLOSE])
    awaits_user = np.isin(step, [Step.REQUEST, Step.CLIENT_CLOSE, Step.ABORT]) & (previous != Step.CONFIRM)
    wait = random.exponential(np.where(awaits_user, flow["pause"], 0) + BACK_TO_BACK_MICROSECONDS)
    return 1 + (wait + awaits_server * flow["round_trip"]).astype(np.int64)
