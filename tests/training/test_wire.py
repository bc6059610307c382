"""From packets to each table, from the table to a model, and from the model back to packets."""

import pandas as pd
import pytest

import nidsmon
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.recognition import recognise
from nidsmon.training.rows import read_rows
from tests.factories import write_capture
from tests.scenes import ATTACKER, browsing, port_scan
from tests.tables import made_up_rows, write_table

FORM_OF = {"nsl-kdd": "nsl-kdd", "unsw-nb15": "unsw raw", "kyoto": "kyoto", "trabid": "trabid", "mawilab": "mawilab"}
OUTPUTS = {
    "plain.csv": {},
    "added.csv": {"addresses": True},
    "added.parquet": {"addresses": True},
    "added.jsonl": {"addresses": True},
    "native.txt": {"native": True},
    "native-addresses.txt": {"native": True, "addresses": True},
}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("wire") / "day.pcap", [*browsing(visits=60), *port_scan(70, ports=40)])


@pytest.mark.parametrize("schema", FORM_OF)
def test_whatever_extract_writes_reads_back(capture, tmp_path, schema):
    labels, columns = tmp_path / "labels.csv", load_schema(schema)
    labels.write_text(f"src_ip,label\n{ATTACKER},scan\n")
    records = nidsmon.extract(capture, schema, addresses=True)
    for name, options in OUTPUTS.items():
        if len(options) == 2 and schema in ("nsl-kdd", "trabid"):  # They are published without addresses.
            continue
        for label_file in (None, labels):
            path = tmp_path / f"{bool(label_file)}-{name}".replace(".txt", ".arff" if schema == "trabid" else ".txt")
            nidsmon.Extraction(capture, schema, labels=label_file, **options).write(path)
            assert recognise([path]) == schema
            rows = read_rows([path], columns, needs_labels=bool(label_file))
            read = rows.table.to_pandas()
            pd.testing.assert_frame_equal(read, records[list(read)], check_dtype=False, rtol=1e-4, obj=path.name)
            if label_file:
                assert rows.is_attack[records.src_ip == ATTACKER].all()
                assert not rows.is_attack[(records.src_ip != ATTACKER) & (records.dst_ip != ATTACKER)].any()
            else:
                with pytest.raises(nidsmon.InputError, match="no label column"):
                    read_rows([path], columns, needs_labels=True)


@pytest.mark.parametrize("schema", FORM_OF)
def test_a_model_of_any_table_runs_on_packets_and_says_if_it_needs_more(run, capture, tmp_path, schema):
    table = write_table(tmp_path / "table.txt", FORM_OF[schema], made_up_rows(schema, 160))
    unsuited = [name for name, column in load_schema(schema).columns.items() if not column.suits_the_wire]
    for wire in (False, True):
        folder, flows = tmp_path / str(wire), tmp_path / f"{wire}.csv"
        model = nidsmon.train(table, output=folder, epochs=1, device="cpu", wire=wire)
        result = run("replay", capture, "--model", folder, "--flows", flows, "--device", "cpu")
        warnings = [line for line in result.err.splitlines() if "--wire" in line]
        assert (result.status, len(warnings)) == (0, bool(unsuited) and not wire)
        assert all(name in line for line in warnings for name in unsuited)
        assert "already scaled" not in result.err
        scores = pd.read_csv(flows).score
        assert scores.min() > 0
        assert scores.max() >= 0.999 * model.score(nidsmon.extract(capture, schema)).score.max()


def test_a_model_of_scaled_values_says_that_packets_will_not_fit(run, capture, tmp_path):
    rows = [row | {"ip_len": row["ip_len"] / 750 - 1} for row in made_up_rows("trabid", 160)]
    nidsmon.train(write_table(tmp_path / "scaled.arff", "trabid, 43", rows), output=tmp_path, epochs=1, wire=True)
    assert "already scaled" in run("replay", capture, "--model", tmp_path).err
