import gzip
import os
import random
import resource
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidsmon
from nidsmon import InputError
from nidsmon.capture import merge
from nidsmon.capture.containers import MAX_RECORD_BYTES
from nidsmon.capture.files import FileSource
from nidsmon.capture.frames import SECOND
from nidsmon.capture.pacing import PacedSource
from tests.factories import (
    RAW_IP,
    START,
    Connection,
    frame,
    nanoseconds,
    pcap,
    pcapng,
    pcapng_block,
    random_traffic,
    udp,
    web_visit,
    write_capture,
)

TRAFFIC = random_traffic(1, 30)
FORMATS = pytest.mark.parametrize("build", [pcap, pcapng])


def frames_in(batch):
    return [(at, batch.data[offset : offset + size].tobytes()) for at, offset, size, *_ in batch.frames.tolist()]


def frames_of(source):
    return [each for batch in source.batches() for each in frames_in(batch)]


def expected(packets):
    return [(nanoseconds(packet.time), frame(packet)) for packet in packets]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "capture").write_bytes(content)
        return frames_of(FileSource([tmp_path / "capture"], **options))

    return read


@FORMATS
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nano", [False, True])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_formats(read, build, order, nano, pack):
    assert read(pack(build(TRAFFIC, order=order, nano=nano))) == expected(TRAFFIC)


@FORMATS
@pytest.mark.parametrize("chunk_bytes", [1, 7, 100, 4096])
def test_chunk_size_changes_nothing(read, build, chunk_bytes):
    assert read(build(TRAFFIC), chunk_bytes=chunk_bytes) == expected(TRAFFIC)


def test_nanoseconds_are_kept(read):
    content = bytearray(pcap([udp(0)], nano=True))
    struct.pack_into("<I", content, 28, 999_999_999)
    assert read(content)[0][0] == START * SECOND + 999_999_999


def test_pcapng_sections_may_differ(read):
    content = pcapng([udp(0)]) + pcapng_block(4, bytes(4)) + pcapng([udp(1)], RAW_IP, ">", nano=True)
    assert read(content) == [*expected([udp(0)]), (nanoseconds(1), udp(1).data)]


def test_pcapng_interfaces_may_differ_and_take_turns(tmp_path):
    content = pcapng([]) + pcapng_block(1, struct.pack("<H2xIHHB3x", RAW_IP, 0, 9, 1, 3))
    for number, packet in enumerate(web_visit()):
        data, units = (packet.data, 10**6) if number % 2 else (frame(packet), 1000)
        time_halves = divmod(nanoseconds(packet.time) // units, 2**32)
        content += pcapng_block(6, struct.pack("<5I", number % 2, *time_halves, len(data), len(data)) + data)
    (tmp_path / "mixed").write_bytes(content)
    assert nidsmon.extract(tmp_path / "mixed").equals(nidsmon.extract(write_capture(tmp_path / "a.pcap", web_visit())))


def test_pcapng_binary_resolution_offset_and_rare_packet_blocks(read):
    interface = pcapng_block(1, struct.pack("<H2xIHHB3xHHq", 1, 0, 9, 1, 0x80 | 10, 14, 8, START))
    obsolete = pcapng_block(2, struct.pack("<HH4I", 1, 99, 0, 1536, 3, 3) + b"old")
    simple = pcapng_block(3, struct.pack("<I", 6) + b"simple")
    assert read(pcapng([]) + interface + obsolete + simple) == [
        (nanoseconds(1.5), b"old"),
        (nanoseconds(1.5), b"simple"),
    ]


@FORMATS
@pytest.mark.parametrize("whole", [0, 1, 100])
@pytest.mark.parametrize("extra", [1, 40])
def test_a_cut_off_capture_is_used_up_to_the_cut_with_one_warning(read, caplog, build, whole, extra):
    assert read(build(TRAFFIC)[: len(build(TRAFFIC[:whole])) + extra]) == expected(TRAFFIC[:whole])
    (warning,) = caplog.messages
    assert f"is cut off after {whole} packets" in warning


def test_a_cut_off_gzip_stream(read, caplog):
    content = gzip.compress(pcap(TRAFFIC))
    frames = read(content[: len(content) // 2])
    assert frames == expected(TRAFFIC)[: len(frames)] != []
    (warning,) = caplog.messages
    assert "is cut off" in warning


@FORMATS
@pytest.mark.parametrize("garbage", [b"\xff" * 100, bytes(100)])
def test_a_damaged_capture_is_used_up_to_the_damage(read, caplog, build, garbage):
    assert read(build(TRAFFIC[:5]) + garbage) == expected(TRAFFIC[:5])
    (warning,) = caplog.messages
    assert "is damaged after 5 packets" in warning


def test_a_pcapng_block_whose_lengths_differ_is_damage(read, caplog):
    assert read(pcapng(TRAFFIC[:5])[:-4] + b"oops") == expected(TRAFFIC[:4])
    assert "is damaged after 4 packets" in caplog.text


def test_the_largest_record(read):
    def with_record(size):
        return pcap([udp(0)]) + struct.pack("<4I", START, 0, size, size) + bytes(size)

    assert (len(read(with_record(MAX_RECORD_BYTES))), len(read(with_record(MAX_RECORD_BYTES + 1)))) == (2, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"time,source\n", "is not a pcap or pcapng capture"),
        (gzip.compress(b"time,source\n", mtime=0), "is not a pcap or pcapng capture"),
        (b"\x1f is no gzip", "is not a pcap or pcapng capture"),
        (pcap([])[:10], "is cut off before its first packet"),
        (pcapng([])[:10], "is cut off before its first packet"),
        (pcap([]) + b"\xff" * 99, "is damaged before its first packet"),
    ],
    ids=range(7),
)
def test_unusable_files_are_refused_before_any_work(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad {cause}"):
        FileSource([write_capture(tmp_path / "good.pcap", TRAFFIC), tmp_path / "bad"])


def test_what_is_not_there_is_refused(tmp_path):
    for captures, cause in [
        ([tmp_path / "absent.pcap"], "No such file"),
        ([tmp_path], "holds no capture"),
        ([], "at least one"),
        (["-", "-"], "only once"),
    ]:
        with pytest.raises(InputError, match=cause):
            FileSource(captures)


@pytest.mark.parametrize("name", ["empty.pcap", "empty.pcapng"])
def test_a_capture_without_packets_gives_no_flows(tmp_path, caplog, name):
    flows = nidsmon.extract(write_capture(tmp_path / name, []))
    assert (flows.shape, flows.attrs["summary"]["packets"], caplog.messages) == ((0, 14), 0, [])


@pytest.mark.parametrize(("link_type", "name"), [(189, r"189 \(USB\)"), (60000, "60000")])
def test_an_unsupported_link_type_is_named(tmp_path, link_type, name):
    with pytest.raises(InputError, match=f"9 of the unsupported link type {name}$"):
        nidsmon.extract(write_capture(tmp_path / "other.pcap", web_visit(), link_type=link_type))


@pytest.mark.parametrize(
    "content",
    [pcap(web_visit()), pcapng(web_visit(), nano=True), gzip.compress(pcap(web_visit()), mtime=0)],
    ids=["pcap", "pcapng", "gzip"],
)
def test_mutated_files_are_read_or_refused(tmp_path, content):
    chance, outcomes = random.Random(1), set()
    for _ in range(100):
        mutated = bytearray(content)
        for _ in range(chance.randrange(1, 5)):
            mutated[chance.randrange(min(len(content), 300))] = chance.choice([0, 1, 255, chance.randrange(256)])
        (tmp_path / "mutated").write_bytes(mutated)
        try:
            flows = nidsmon.extract(tmp_path / "mutated", bpf="ip[ip[0] & 15] != 77")
            outcomes.add(
                flows["src_packets"].sum() + flows["dst_packets"].sum() == flows.attrs["summary"]["packets_in_flows"]
            )
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_folder_is_searched_and_strays_are_left_out(tmp_path, caplog):
    (tmp_path / "below").mkdir()
    write_capture(tmp_path / "below" / "b.pcapng", TRAFFIC[:50])
    write_capture(tmp_path / "a.pcap", TRAFFIC[50:])
    write_capture(tmp_path / "nothing.pcap", [])
    (tmp_path / "notes.txt").write_text("taken on Monday")
    source = FileSource([tmp_path])
    assert sorted(frames_of(source)) == sorted(expected(TRAFFIC))
    assert source.progress > 0.99
    assert "left out 1 file(s)" in caplog.text


@given(
    st.lists(st.lists(st.integers(0, 30), max_size=25).map(sorted), min_size=2, max_size=5),
    st.sampled_from([1, 200, 9999]),
)
def test_files_are_merged_by_time(tmp_path, times, chunk_bytes):
    files = [[udp(at, sport=file, dport=place) for place, at in enumerate(each)] for file, each in enumerate(times)]
    paths = [write_capture(tmp_path / f"{number}.pcap", packets) for number, packets in enumerate(files)]
    by_first_packet = sorted(filter(None, files), key=lambda packets: packets[0].time)
    merged = sorted((packet for packets in by_first_packet for packet in packets), key=lambda packet: packet.time)
    assert frames_of(FileSource(paths, chunk_bytes=chunk_bytes)) == expected(merged)


def test_merging_keeps_a_files_own_order_where_its_clock_steps_back(tmp_path):
    paths = [write_capture(tmp_path / f"{times}.pcap", list(map(udp, times))) for times in ([1, 5, 2, 7], [3, 6])]
    assert frames_of(FileSource(paths)) == expected(map(udp, [1, 3, 5, 2, 6, 7]))


@pytest.mark.parametrize("schema", ["flow", "nsl-kdd"])
@pytest.mark.parametrize("size", [7, 100])
def test_splitting_into_files_changes_no_record(tmp_path, schema, size):
    packets = random_traffic(size)
    parts = [write_capture(tmp_path / f"{at}.pcap", packets[at : at + size]) for at in range(0, len(packets), size)]
    whole = nidsmon.extract(write_capture(tmp_path / "whole.pcap", packets), schema)
    assert nidsmon.extract(parts[::-1], schema).equals(whole)


def test_a_connection_spans_thousands_of_rotated_files_of_which_few_are_open(tmp_path):
    connection = Connection(step=1).open()
    for _ in range(700):
        connection.talk()
    for number, packet in enumerate(connection.close().packets):
        write_capture(tmp_path / f"part{number}.pcap", [packet])  # As tcpdump numbers them, which sorts badly.
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 20, limits[1]))  # noqa: PTH208
    try:
        (flow,) = nidsmon.extract(tmp_path).itertuples()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (flow.state, flow.src_packets + flow.dst_packets, flow.dst_bytes) == ("SF", 2106, 700_000)


def test_only_captures_that_overlap_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "MAX_OVERLAPPING", 3)

    def captures(length):
        return FileSource([write_capture(tmp_path / f"{at}.pcap", [udp(at), udp(at + length)]) for at in range(9)])

    assert len(frames_of(captures(1.5))) == 18
    with pytest.raises(InputError, match="more than 3 captures"):
        frames_of(captures(99))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(pack):
    program = (
        "from nidsmon.capture.files import FileSource; print(sum(len(b.frames) for b in FileSource(['-']).batches()))"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], input=pack(pcapng(TRAFFIC)), capture_output=True, check=True
    )
    assert int(result.stdout) == len(TRAFFIC)


@pytest.mark.parametrize("is_current", [False, True])
def test_a_silent_pipe_holds_no_packet_back_and_ticks_only_if_it_is_current(tmp_path, monkeypatch, is_current):
    monkeypatch.setattr(time, "time_ns", lambda: nanoseconds(1 if is_current else 1000))
    os.mkfifo(tmp_path / "pipe")
    source = FileSource([tmp_path / "pipe"])
    batches = source.batches()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(next, (batch for batch in batches if len(batch.frames)))
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            pipe.write(pcap([udp(0)]))
            assert frames_in(first.result(60)) == expected([udp(0)])
            assert next(batches).now == (nanoseconds(-1) if is_current else 0)
    assert not any(len(batch.frames) for batch in batches)
    assert (source.live, source.progress) == (True, None)


def test_pacing_gives_the_same_frames_and_honest_ticks(tmp_path):
    source = PacedSource(FileSource([write_capture(tmp_path / "a.pcap", TRAFFIC)], chunk_bytes=9999), speed=500)
    frames, now = [], 0
    for batch in source.batches():
        assert (batch.frames["time"] >= now).all()
        frames, now = frames + frames_in(batch), max(now, batch.now)
    assert (frames, source.progress) == (expected(TRAFFIC), pytest.approx(1))


@pytest.mark.parametrize("chunk_bytes", [1, 9999])
def test_pacing_does_not_wait_out_the_return_from_a_wrong_timestamp(tmp_path, chunk_bytes):
    packets = [udp(0)] * 20 + [udp(-1e9)] * 20 + [udp(0.001)]
    source = PacedSource(FileSource([write_capture(tmp_path / "a.pcap", packets)], chunk_bytes=chunk_bytes), speed=1)
    assert [each for batch in islice(source.batches(), 80) for each in frames_in(batch)] == expected(packets)


def test_a_paced_source_stops_in_the_middle_of_a_pause(tmp_path):
    source = PacedSource(FileSource([write_capture(tmp_path / "a.pcap", [udp(0), udp(1e6)])]), speed=1)
    frames = []
    for batch in source.batches():
        if frames := frames + frames_in(batch):
            source.stop()
    assert frames == expected([udp(0)])
