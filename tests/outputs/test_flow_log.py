import pandas as pd
import pyarrow as pa
import pytest

import nidsmon
from nidsmon.outputs.tables import table_writer
from tests.cli.test_commands import READERS
from tests.factories import write_capture
from tests.scenes import browsing


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path / "web.pcap", browsing(seconds=200))  # From 22:13:20 UTC.


@pytest.mark.parametrize("ending", READERS)
def test_the_files_of_a_rolling_log_add_up_to_the_table(capture, generic, tmp_path, ending):
    (folder := tmp_path / "log").mkdir()
    list(nidsmon.replay(capture, model=generic, flows=folder / f"flows.{ending}", rotate=60))
    list(nidsmon.replay(capture, model=generic, flows=tmp_path / f"whole.{ending}"))
    files = sorted(folder.iterdir())
    assert [path.name for path in files] == [f"flows-20231114T22{minute}00Z.{ending}" for minute in range(13, 17)]
    joined = pd.concat(map(READERS[ending], files), ignore_index=True)
    pd.testing.assert_frame_equal(joined, READERS[ending](tmp_path / f"whole.{ending}"), check_dtype=False)
    assert {path.stat().st_mode & 0o077 for path in files} == {0}


def test_a_rolling_log_replaces_nothing_and_deletes_only_its_own_oldest_files(run, capture, tmp_path):
    (folder := tmp_path / "log").mkdir()
    others = {"flows.csv", "flows-old.csv", "other-20200101T000000Z.csv", "flows-20200101T000000Z.csv.part"}
    for name in [*others, "flows-20200101T000000Z.csv", "flows-20231114T221600Z.csv"]:
        (folder / name).write_text("earlier")
    result = run("replay", capture, "--flows", folder / "flows.csv", "--rotate", "1m", "--keep", 3)
    kept = {f"flows-20231114T{time}.csv" for time in ("221500Z", "221600Z", "221600Z_2")}
    assert {path.name for path in folder.iterdir()} == others | kept
    assert (folder / "flows-20231114T221600Z.csv").read_text() == "earlier"
    assert "an earlier run left 1 unfinished file" in result.err


def test_parquet_from_a_quiet_link_holds_its_rows_and_not_a_batch_for_each(tmp_path):
    with table_writer(tmp_path / "flows.parquet", live=True) as write:
        before = pa.total_allocated_bytes()
        for number in range(3000):
            word = pa.DictionaryArray.from_arrays(pa.array([1], pa.int16()), [f"{each:100}" for each in range(20)])
            write(pa.table({"number": [number], "word": word}))
        assert pa.total_allocated_bytes() - before < 1e6
    assert pd.read_parquet(tmp_path / "flows.parquet").number.tolist() == list(range(3000))
