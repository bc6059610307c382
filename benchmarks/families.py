"""Whether the families that a model learns from KDDTrain+ are right for the attacks in real captures.

nidsmon train KDDTrain+.txt --wire --families -o MODEL
python -m benchmarks.families MODEL DATA
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import nidsmon
from benchmarks.darpa98 import labelled_records, print_table
from benchmarks.detection.truth import Episode, lab_episodes, public_episode
from nidsmon.scoring.families import UNKNOWN

LAB = Path(__file__).parents[1] / "captures" / "recorded" / "site1-attacks.pcap.gz"
KINDS = {
    "DoS": ["syn-flood", "udp-flood", "forged-syn-flood", "reflection-flood", "web-flood", "slow-http"],
    "Probe": ["fast-scan", "slow-scan", "sweep", "port-scan"],
    "R2L": ["ftp-guessing", "ssh-guessing", "guess", "phf", "rcp", "rlogin", "rsh"],
    UNKNOWN: ["dns-tunnel", "icmp-tunnel", "beacon", "bulk-upload"],  # NSL-KDD has no family for these.
}
FAMILY = {kind: family for family, kinds in KINDS.items() for kind in kinds}


def attacks(data: Path) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each attack's origin, kind and records."""
    for capture in sorted((data / "captures" / "attacks").iterdir()):
        episode = public_episode(capture)
        yield "public", episode.kind, own_records(nidsmon.extract(capture, "nsl-kdd", addresses=True), episode)
    for kind, records in labelled_records(data).query("attack != 'normal'").groupby("attack"):
        yield "DARPA 1998", str(kind), records
    records = nidsmon.extract(LAB, "nsl-kdd", addresses=True)
    for episode in lab_episodes(LAB):
        yield "lab", episode.kind, own_records(records, episode)


def own_records(records: pd.DataFrame, episode: Episode) -> pd.DataFrame:
    """Those of its host while it lasts. An inside host's ordinary flows of that time are among them."""
    is_its_host = (records["src_ip"] == episode.host) | (records["dst_ip"] == episode.host)
    return records[is_its_host & records["start"].between(episode.start - 1, episode.end)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="the folder with captures/attacks and captures/labelled/darpa98")
    options = parser.parse_args()
    model, rows, verdicts = nidsmon.load_model(options.model, "cpu"), [], []
    for origin, kind, records in attacks(options.data):
        named = model.score(records)["family"].dropna().value_counts()
        commonest = named.index[0] if len(named) else "not flagged"
        verdict = (
            commonest if commonest in (UNKNOWN, "not flagged") else "right" if commonest == FAMILY[kind] else "wrong"
        )
        verdicts.append(("no family" if FAMILY[kind] == UNKNOWN else "of a family", verdict))
        counts = ", ".join(f"{name} {count:,}" for name, count in named.items())
        rows.append([origin, kind, FAMILY[kind], f"{len(records):,}", counts, verdict])
    print_table(["Capture", "Attack", "Family", "Records", "Flagged records are named", "Commonest name"], rows)
    print(pd.Series(verdicts).value_counts().to_string())


if __name__ == "__main__":
    main()
