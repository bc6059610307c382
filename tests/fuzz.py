"""Feeds mutated frames to every parser and extractor, and mutated files to the readers of containers.

    NUMBA_BOUNDSCHECK=1 python -m tests.fuzz --minutes 20 [CAPTURE...]

The captures add to the built-in samples. A round depends only on its seed and on the samples.
"""

import argparse
import gzip
import logging
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import numpy as np

from nidsmon.capture.files import FileSource
from nidsmon.capture.frames import FRAME, SECOND, FrameBatch
from nidsmon.errors import InputError
from nidsmon.flows.decode import Decoder
from nidsmon.pipeline import Pipeline
from nidsmon.review.evidence import Evidence
from nidsmon.review.names import NameStore
from nidsmon.schemas import SCHEMAS
from tests import scenes
from tests.factories import ETHERNET, START, fragments, frame, icmp, pcap, pcapng, udp, web_visit
from tests.schemas.dialogues import Batches, ftp, log_in, telnet, varied_traffic
from tests.wrappers import WRAPPERS

_TELLING_BYTES = [0, 1, 4, 6, 10, 13, 17, 0x20, 0x2F, 44, 0x45, 0x60, 0x7F, 0x80, 0x86, 0xC0, 0xFF]
_SAMPLE_FRAMES, _LONGEST_FRAME = 30, 2000
_FILTERS = [None, "tcp port 80", "ip[ip[0] & 15] != 77", "vlan and udp[8:4] > 0", "ip6 protochain 6"]


def built_in_samples():
    """Each is a link type and the frames of an exchange."""
    exchanges = [
        web_visit(),
        ftp().packets,
        log_in(telnet()).packets,
        [*scenes.look_up(0, "a" * 60 + ".example.test"), *scenes.dns_answer(0, b"x.example.test", "10.0.0.7")],
        fragments(udp(0, 900), 400) + fragments(icmp(0, 128, src="2001:db8::1", dst="2001:db8::2"), 24),
    ]
    samples = [
        (link_type, [frame(wrap(packet), link_type) for packet in exchange])
        for link_type, wrap in WRAPPERS.values()
        for exchange in exchanges
    ]
    varied = [frame(packet) for packet in varied_traffic(1)]
    return samples + [(ETHERNET, varied[at : at + _SAMPLE_FRAMES]) for at in range(0, len(varied), _SAMPLE_FRAMES)]


def samples_of(path):
    with suppress(InputError), closing(FileSource([path], chunk_bytes=1 << 18).batches()) as batches:
        batch = next((batch for batch in batches if len(batch.frames)), FrameBatch())
        for first in range(0, min(len(batch.frames), 10 * _SAMPLE_FRAMES), _SAMPLE_FRAMES):
            rows = batch.frames[first : first + _SAMPLE_FRAMES]
            spans = zip(rows["offset"], rows["captured"].clip(max=_LONGEST_FRAME), strict=True)
            yield int(rows["link_type"][0]), [batch.data[at : at + size].tobytes() for at, size in spans]


def mutated(data, chance, headers=120):
    data = bytearray(data)
    for _ in range(chance.randrange(1, 5)):
        at = chance.randrange(min(len(data), chance.choice([headers, len(data)])) + 1)
        size, step = chance.choice([1, 1, 2, 4, 8, 20]), chance.randrange(7)
        if step < 2:
            data[at : at + 1] = [chance.choice(_TELLING_BYTES)]
        elif step == 2:
            data[at : at + size] = chance.choice([chance.randbytes(size), bytes(size), b"\xff" * size])
        elif step == 3 and at < len(data):
            data[at] = (data[at] + chance.choice([-4, -1, 1, 4])) % 256
        elif step == 4:
            data[at : at + size] *= chance.choice([0, 2, 10])
        elif step == 5:
            del data[at:]
    return data


def fuzz_frames(seed, samples, frames=1000):
    """Each frame has an array of its own, so that a read past either end of it fails the bounds check."""
    chance, batches, time = random.Random(seed), [], START * SECOND
    while len(batches) < frames:
        link_type, exchange = chance.choice(samples)
        share = chance.choice([0.1, 0.5, 1])
        for original in exchange:
            data = mutated(original, chance) if chance.random() < share else bytearray(original)
            time += chance.choices([1000, SECOND, 100 * SECOND, -10 * SECOND], [100, 5, 1, 0.2])[0]
            wire_length = len(data) + chance.choice([0, 0, 0, 1, 70_000])
            row = np.array([(time, 0, len(data), wire_length, link_type, 1)], FRAME)
            batches.append(FrameBatch(np.frombuffer(data, np.uint8), row))
    pipeline = Pipeline(Batches(batches), SCHEMAS[seed % len(SCHEMAS)], capacity=chance.choice([16, 4096]))
    pipeline.observers += [NameStore().observe, Evidence(size=1 << 14).observe]
    for records in pipeline.records():
        pipeline.extractor.table(records.rows.compress(pipeline.extractor.is_scored(records.reports)))
    summary = pipeline.summary()
    assert summary["packets"] == len(batches)
    return Counter(summary["skipped"], decoded=summary["packets_in_flows"])


def fuzz_containers(seed, folder, files=50):
    chance, outcomes, path = random.Random(seed), Counter(), folder / "mutated"
    for _ in range(files):
        options = {"order": chance.choice("<>"), "nano": chance.random() < 0.5}
        content = chance.choice([pcap, pcapng])(web_visit(reply=50), **options) * chance.choice([1, 1, 2])
        is_packed = chance.random() < 0.1
        path.write_bytes(mutated(gzip.compress(content, mtime=0) if is_packed else content, chance))
        try:
            decoder = Decoder()
            for batch in FileSource([path], chance.choice(_FILTERS), chance.choice([1, 100, 4096])).batches():
                assert (batch.frames["offset"] + batch.frames["captured"] <= len(batch.data)).all()
                decoder.decode(batch)
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("captures", nargs="*", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    options = parser.parse_args()
    if os.environ.get("NUMBA_BOUNDSCHECK") != "1":
        parser.error("set NUMBA_BOUNDSCHECK=1, or a stray read goes unnoticed")
    logging.disable(logging.WARNING)
    pools = [built_in_samples(), [sample for path in options.captures for sample in samples_of(path)]]
    frames, files, end = Counter(), Counter(), time.monotonic() + 60 * options.minutes
    with tempfile.TemporaryDirectory() as folder:
        for seed in count(options.seed):
            try:
                frames += fuzz_frames(seed, pools[seed % 2] or pools[0])
                files += fuzz_containers(seed, Path(folder))
            except Exception as error:
                error.add_note(f"in the round with seed {seed}")
                raise
            if time.monotonic() > end:
                break
    print(f"No fault in {frames.total():,} frames {dict(frames)} and {files.total():,} files {dict(files)}")


if __name__ == "__main__":
    main()
