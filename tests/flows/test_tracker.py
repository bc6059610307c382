import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidsmon.capture.frames import SECOND
from nidsmon.flows.decode import Decoder
from nidsmon.flows.flow import FLOW, Ending, Event, State
from nidsmon.flows.packets import DST, Outcome
from nidsmon.flows.table import MAX_TWINS
from nidsmon.flows.tracker import FlowTracker
from tests.factories import START, Connection, batch, icmp, in_time_order, random_traffic, tagged, tcp, udp, web_visit

HASHED_FIELDS = ("bucket", "chain")
seeds = st.integers(0, 1 << 30)


class Run:
    """A decoder and a tracker, and the events that they have given."""

    def __init__(self, packets=(), capacity=1 << 15, counts_messages=False):
        self.decoder, self.tracker = Decoder(), FlowTracker(counts_messages, capacity)
        self.events = np.zeros(0, FLOW)
        self.feed(packets)

    def feed(self, packets=(), now=None):
        frames = batch(packets, now=now)
        return self._keep(events for _, events in self.tracker.track(self.decoder.decode(frames), frames.now))

    def finish(self):
        return self._keep(self.tracker.finish())

    def of_kind(self, event):
        return self.events[self.events["event"] == event]

    def times(self, event):
        return ((self.of_kind(event)["time"] - START * SECOND) / SECOND).tolist()

    def _keep(self, parts):
        for events in parts:
            self.events = np.concatenate([self.events, events])
        return self


def assert_same_events(one, other):
    for field in set(FLOW.names) - {*HASHED_FIELDS, "packets_before"}:
        np.testing.assert_array_equal(one.events[field], other.events[field], field)


def with_clock_faults(packets, chance):
    shift, faulty = 0, []
    for packet in packets:
        if chance.random() < 0.02:
            shift += chance.choice([-3600, -20, -1, 20, 400])
        faulty.append(packet._replace(time=packet.time + shift - 1000 * (chance.random() < 0.01)))
    return faulty


@pytest.mark.parametrize(
    ("packets", "timeout"), [([tcp(0)], 5), ([udp(0)], 60), (Connection(step=0).open().packets, 300)]
)
def test_ticks_end_flows_on_a_silent_link(packets, timeout):
    run = Run(packets).feed(now=timeout - 0.01)
    assert (run.times(Event.ENDED), run.tracker.open_flows) == ([], 1)
    run.feed(now=timeout + 100)
    assert (run.times(Event.ENDED), run.tracker.open_flows) == ([timeout], 0)
    assert run.of_kind(Event.ENDED)["ending"].tolist() == [Ending.NATURAL]


def test_the_end_of_the_capture_cuts_flows_off_in_order_of_start():
    ended = Run([udp(time, dport=port) for time, port in enumerate([7, 3, 5, 7])]).finish().of_kind(Event.ENDED)
    assert ended["port"][:, DST].tolist() == [7, 3, 5]
    assert set(ended["ending"]) == {Ending.CUT_OFF}


def test_a_long_connection_is_reported_while_it_carries_packets():
    connection = Connection().open()
    for _ in range(20):
        connection.talk().wait(7)
    run = Run(connection.wait(200).talk().wait(60).close().packets).feed(now=1000)
    assert run.times(Event.OPEN) == [5, 30, 60, 90, 120, 150, 360]
    assert run.times(Event.SETTLED) == [5]
    assert run.of_kind(Event.ENDED)["state"].tolist() == [State.SF]


def test_short_flows_are_not_reported_while_open():
    run = Run(in_time_order(web_visit(), [tcp(0, dport=81), udp(0, dport=53)])).feed(now=100)
    assert (len(run.of_kind(Event.OPEN)), len(run.of_kind(Event.ENDED))) == (0, 3)


def test_a_change_of_state_after_settling_is_an_event():
    run = Run(Connection().open().wait(10).server("R").packets)
    assert run.of_kind(Event.CHANGED)["state"].tolist() == [State.RSTR]


def test_flows_still_expire_after_the_clock_is_set_back():
    run = Run([tcp(5000), udp(0), udp(6)])
    assert run.of_kind(Event.ENDED)["state"].tolist() == [State.S0]


def test_one_packet_from_the_past_ends_no_flow():
    assert Run([udp(5000), udp(0, dport=1), udp(5001)]).finish().tracker.flows_seen == 2


def test_packets_are_told_their_flow():
    packets = Decoder().decode(batch([udp(0, dport=1), udp(0, dport=2), udp(0, dport=1)]))
    ((tracked, _),) = FlowTracker().track(packets)
    assert tracked["flow_id"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("counts_messages", [False, True])
def test_more_events_than_the_buffer_holds(counts_messages):
    packets = [icmp(number / 1e4, dst=f"10.1.{number // 256}.{number % 256}") for number in range(10_000)]
    for run in (
        Run(packets, counts_messages=counts_messages).feed(now=100),
        Run(packets, 1 << 15, counts_messages).finish(),
    ):
        ended = run.of_kind(Event.ENDED)
        assert sorted(ended["id"][~ended["is_message"]]) == list(range(10_000))
        assert ended["is_message"].sum() == 10_000 * counts_messages


def test_a_flood_evicts_its_own_flows_and_not_an_established_one():
    connection = Connection().open().wait(2).talk().close()
    run = Run(in_time_order(connection.packets, [tcp(1, sport=port) for port in range(100)]), capacity=16).finish()
    ended = run.of_kind(Event.ENDED)
    assert ended["packets"][ended["id"] == 0].tolist() == [[6, 3]]
    assert (len(ended), run.tracker.overflows["flows_evicted"]) == (101, 87)


def test_a_table_too_small_for_one_packet_is_refused():
    with pytest.raises(ValueError, match="at least 2 slots"):
        FlowTracker(capacity=1)


@given(seeds, st.sampled_from([2, 3, 8, 1000]), st.booleans(), st.booleans())
def test_every_flow_settles_and_ends_once_and_no_packet_is_lost(seed, capacity, counts_messages, faulty_clock):
    packets = random_traffic(seed)
    run = Run(with_clock_faults(packets, random.Random(seed)) if faulty_clock else packets, capacity, counts_messages)
    flows = run.finish().events[~run.events["is_message"]]
    ended = flows[flows["event"] == Event.ENDED]
    assert ended["packets"].sum() == run.decoder.counts[Outcome.DECODED]
    assert flows["id"][flows["event"] == Event.SETTLED].tolist() == list(range(run.tracker.flows_seen))
    for number in range(run.tracker.flows_seen):
        first, *between, last = flows["event"][flows["id"] == number]
        assert (first, last) == (Event.SETTLED, Event.ENDED)
        assert set(between) <= {Event.CHANGED, Event.OPEN}
    assert (np.diff(run.events["clock"]) >= 0).all()
    assert bool(run.tracker.overflows["flows_evicted"]) == (capacity < 1000)


@given(seeds, st.sampled_from([8, 1000]), st.booleans(), st.booleans())
def test_events_depend_on_neither_batches_nor_ticks_nor_hash_seed(seed, capacity, counts_messages, faulty_clock):
    chance, packets = random.Random(seed), random_traffic(seed, 50, seconds=400)
    packets = with_clock_faults(packets, chance) if faulty_clock else packets
    pieces = Run((), capacity, counts_messages)  # Each run draws hash seeds of its own.
    for start, end in pairwise([0, *sorted(chance.sample(range(1, len(packets)), 40)), len(packets)]):
        pieces.feed(packets[start:end])
        if end < len(packets) and packets[end - 1].time <= packets[end].time:
            for now in sorted(chance.uniform(packets[end - 1].time, packets[end].time) for _ in range(3)):
                pieces.feed(now=now)
    assert_same_events(pieces.finish(), Run(packets, capacity, counts_messages).finish())


def test_ticks_change_nothing_after_the_clock_is_set_back():
    before, after = [udp(100), udp(50)], [udp(130)]
    assert_same_events(Run(before).feed(now=90).feed(now=120).feed(after).finish(), Run(before + after).finish())


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_reported_step_of_the_clock_moves_open_flows_and_ends_none(step):
    before = Connection().open().talk()
    run = Run(before.packets)
    run.tracker.step_clock(step * SECOND)
    before.packets = []
    run.feed(before.wait(step + 1).talk().close().packets)
    run.feed(now=step + 20)
    (flow,) = run.of_kind(Event.ENDED)
    assert (flow["state"], flow["start"]) == (State.SF, (START + step) * SECOND)
    assert (flow["last"] - flow["start"]) / SECOND == pytest.approx(1, abs=0.1)
    assert run.times(Event.ENDED) == pytest.approx([step + 6], abs=0.2)


@given(networks=st.integers(1, 60), seed=seeds)
def test_twins_on_many_networks_stay_apart_and_share_no_long_chain(networks, seed):
    visits = [tagged(Connection(step=0.1).open().talk(vlan).close().packets, vlan) for vlan in range(1, networks + 1)]
    random.Random(seed).shuffle(visits)
    run = Run([packet for visit in visits for packet in visit[:2]])
    run.feed(in_time_order(*(visit[2:] for visit in visits)))
    run.finish()
    ended = run.of_kind(Event.ENDED)
    assert sorted(ended["bytes"][:, 0]) == list(range(1, networks + 1))
    assert (ended["state"] == State.SF).all()
    assert np.bincount(ended["bucket"]).max() <= 2 * MAX_TWINS
