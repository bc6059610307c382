import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidsmon
from nidsmon.capture.files import FileSource
from nidsmon.capture.frames import SECOND
from nidsmon.capture.strays import LONGEST_EXCURSION, LOOK_AHEAD
from nidsmon.pipeline import Pipeline
from tests.factories import START, Connection, nanoseconds, pcap, udp, write_capture


def seconds(batches):
    return [(stamp - START * SECOND) / SECOND for batch in batches for stamp in batch.frames["time"].tolist()]


@pytest.fixture
def times_read(tmp_path):
    def times_read(*files, **options):
        paths = [write_capture(tmp_path / f"{name}.pcap", list(map(udp, times))) for name, times in enumerate(files)]
        return seconds(FileSource(paths, **options).batches())

    return times_read


@pytest.mark.parametrize("chunk_bytes", [1, 9999])
@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([0, 1, 900, 2, 3], [0, 1, 1, 2, 3]),
        ([0, 1, -900, 2, 3], [0, 1, 1, 2, 3]),
        ([0, 900, 5000, -70, 1, 2, 3], [0, 0, 0, 0, 1, 2, 3]),
        ([0, 0, 0, -900, -500, 1, 2], [0, 0, 0, 0, 0, 1, 2]),
        ([900, 1, 2], [1, 1, 2]),
        ([0, 900, 1], [0, 0, 1]),
        ([0, 4, 8, 0, 1], [0, 4, 4, 0, 1]),
        ([0, 100, 0, 101, 102], [0, 100, 100, 101, 102]),
        ([0, 100, 9000, 200, 300], [0, 100, 100, 200, 300]),
    ],
)
def test_a_stray_takes_its_neighbours_time(times_read, caplog, stamps, times, chunk_bytes):
    assert times_read(stamps, chunk_bytes=chunk_bytes) == times
    (warning,) = caplog.messages
    assert warning.startswith(f"{sum(a != b for a, b in zip(stamps, times, strict=True))} packet(s) had a stray")


@pytest.mark.parametrize(
    "stamps", [[0, 900, 901], [0, 100, 200, 9000], [0, 4, 1, 5, 2], [*range(40), *range(-3600, -3560)]]
)
def test_gaps_reordering_and_a_clock_that_was_set_are_kept(times_read, caplog, stamps):
    assert (times_read(stamps), caplog.messages) == (stamps, [])


@pytest.mark.parametrize("stamp", [-900, 900])
@pytest.mark.parametrize(("length", "is_stray"), [(LONGEST_EXCURSION, True), (LONGEST_EXCURSION + 1, False)])
def test_the_longest_excursion(times_read, stamp, length, is_stray):
    times = times_read([0] * 50 + [stamp] * length + [1] * 50)
    assert times == [0] * 50 + [0 if is_stray else stamp] * length + [1] * 50


def test_a_stray_ends_no_flow_and_adds_no_time(tmp_path):
    packets = Connection(step=1).open().talk().close().packets
    packets[4] = packets[4]._replace(time=9000)
    (flow,) = nidsmon.extract(write_capture(tmp_path / "a.pcap", packets)).itertuples()
    assert (flow.state, flow.duration) == ("SF", 7)


@given(st.integers(0, 1 << 30), st.sampled_from([1, 700, 9999]))
def test_files_and_chunks_change_no_time(times_read, seed, chunk_bytes):
    chance = random.Random(seed)
    stamps = [step / 4 + (chance.random() < 0.15) * chance.choice([20, 300, 9000]) for step in range(6 * LOOK_AHEAD)]
    cuts = [0, *(part * 2 * LOOK_AHEAD + chance.randrange(-9, 9) for part in (1, 2)), len(stamps)]
    files = [stamps[start:end] for start, end in pairwise(cuts)]
    assert times_read(*files[::-1], chunk_bytes=chunk_bytes) == times_read(stamps)


def test_a_gap_in_one_of_two_overlapping_captures_is_real(times_read):
    sparse, busy = [*range(40), 500], list(range(1, 600))
    assert times_read(sparse, busy) == sorted(sparse + busy)


def test_a_current_pipe_is_judged_by_the_wall_clock_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: nanoseconds(2))
    os.mkfifo(tmp_path / "pipe")
    batches = (batch for batch in FileSource([tmp_path / "pipe"]).batches() if len(batch.frames))
    stamps, times = [1, 900, -900, 2, *[900] * (LONGEST_EXCURSION + 1)], []
    with ThreadPoolExecutor() as pool:
        arrivals = [pool.submit(next, batches)]
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            pipe.write(pcap([]))
            for stamp in stamps:
                pipe.write(pcap([udp(stamp)]).removeprefix(pcap([])))
                times += seconds([arrivals[-1].result(60)])
                arrivals.append(pool.submit(next, batches, None))
    assert times == [1, 1, 1, 2, *[2] * LONGEST_EXCURSION, 900]


def test_hundreds_of_strays_leave_the_clock_true(shared):
    source = FileSource([shared / "captures/labelled/dns-tunnel"])
    *_, last = Pipeline(source, "flow").records()
    first = next(batch for batch in FileSource(source.paths).batches() if len(batch.frames)).frames["time"][0]
    assert last.clock == last.time
    assert (last.clock - first) / SECOND == pytest.approx(1442, abs=5)
