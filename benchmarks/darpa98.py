"""NSL-KDD records of the DARPA 1998 sample: their ranges beside the table's, and the bundled model's verdicts."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import nidsmon
from nidsmon.schemas.columns import Column, load_schema
from nidsmon.training.metrics import measure

CAPTURE, SESSIONS = "captures/labelled/darpa98/sample_data01.pcap.gz", "captures/labelled/darpa98/tcpdump.list"
TABLE = "datasets/nsl-kdd/KDDTrain+.txt.gz"
LIST_OFFSET = pd.Timedelta(hours=5)  # The list gives local time.
LARGEST_SKEW = 2  # In seconds. The list's times are whole ones.
ENDS = ["src_ip", "src_port", "dst_ip", "dst_port"]


def labelled_records(data: Path) -> pd.DataFrame:
    """`attack` is `normal`, an attack's name, or missing for a record that is not in the list."""
    records = nidsmon.extract(data / CAPTURE, "nsl-kdd", addresses=True).sort_values("start")
    sessions = pd.read_csv(data / SESSIONS, sep=r"\s+").rename(columns={"dest_ip": "dst_ip", "dest_port": "dst_port"})
    began = pd.to_datetime(sessions["date"] + " " + sessions["time"]) + LIST_OFFSET
    sessions["start"] = (began - pd.Timestamp(0)).dt.total_seconds()
    sessions["attack"] = sessions["attack_name"].replace("-", "normal")
    listed = sessions[["start", *ENDS, "attack"]].sort_values("start")
    joined = pd.merge_asof(records, listed, on="start", by=ENDS, tolerance=LARGEST_SKEW, direction="nearest")
    print(f"{len(records)} records; {joined['attack'].count()} match one of the {len(sessions)} listed sessions.\n")
    return joined


def spread(values: "pd.Series[float]", column: Column) -> str:
    if column.type == "category":
        return ", ".join(f"`{name}` {share:.0%}" for name, share in values.value_counts(normalize=True).head(2).items())
    return " / ".join(f"{value:,.10g}" for value in values.quantile([0, 0.5, 1], interpolation="lower"))


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print("| " + " | ".join(heading) + " |\n" + "|---" * len(heading) + "|")
    print("".join("| " + " | ".join(map(str, row)) + " |\n" for row in rows))


def print_ranges(records: pd.DataFrame, table: pd.DataFrame) -> None:
    rows = []
    for name, column in load_schema("nsl-kdd").columns.items():
        ours, theirs = records[name], table[name]
        inside = ours.isin(theirs) if column.type == "category" else ours.between(theirs.min(), theirs.max())
        spreads = (spread(values, column) for values in (ours, theirs[table["label"] == "normal"], theirs))
        rows.append([f"`{name}`", *spreads, int((~inside).sum())])
    print_table(["Column", "Extracted", "KDDTrain+, normal", "KDDTrain+, all", "Outside"], rows)


def print_detection(records: pd.DataFrame) -> None:
    scored = nidsmon.load_model("nsl-kdd", "cpu").score(records.dropna(subset="attack"))
    is_normal = scored["attack"] == "normal"
    groups = {"All attacks": ~is_normal} | {
        f"`{name}`": scored["attack"] == name for name in sorted(set(scored["attack"]) - {"normal"})
    }
    rows = []
    for name, is_attack in groups.items():
        part = scored[is_attack | is_normal]
        figures = measure(
            (part["attack"] != "normal").to_numpy(), part["score"].to_numpy(), part["anomalous"].to_numpy()
        )
        flagged = scored["anomalous"][is_attack]
        rows.append([name, len(flagged), flagged.sum(), f"{flagged.mean():.1%}", f"{figures['auroc']:.3f}"])
    flagged = scored["anomalous"][is_normal]
    rows.append(["Normal", len(flagged), flagged.sum(), f"{flagged.mean():.1%}", ""])
    print_table(["Listed as", "Records", "Flagged", "Share", "AUROC against normal"], rows)
    print(
        "Normal records flagged, by service:",
        scored["service"][is_normal & scored["anomalous"]].value_counts().to_dict(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with datasets/nsl-kdd and captures/labelled/darpa98")
    data = parser.parse_args().data
    records = labelled_records(data)
    print_ranges(records, pd.read_csv(data / TABLE, names=[*load_schema("nsl-kdd").columns, "label", "difficulty"]))
    print_detection(records)


if __name__ == "__main__":
    main()
