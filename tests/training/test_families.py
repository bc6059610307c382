import json
import shutil

import numpy as np
import pandas as pd
import pytest

import nidsmon

SHAPES = {
    "neptune": {"flag": "S0", "count": 400, "serror_rate": 1},
    "smurf": {"protocol_type": "icmp", "service": "ecr_i", "count": 500},
    "portsweep": {"flag": "REJ", "rerror_rate": 1, "diff_srv_rate": 1},
    "apache2": {"flag": "S0", "count": 300, "serror_rate": 1},  # New, and like neptune.
    "xterm": {"service": "telnet", "root_shell": 1, "hot": 30, "num_root": 90, "num_shells": 2, "su_attempted": 1},
}


def labelled(records, *kinds):
    normal = records.query("label == 'normal'")[:400]
    like = normal.query("service == @normal.service.mode()[0]")[:40]
    return pd.concat([normal, *(like.assign(label=kind, **SHAPES[kind]) for kind in kinds)], ignore_index=True)


@pytest.fixture(scope="module")
def folder(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    labelled(records, "neptune", "smurf", "portsweep").to_csv(folder / "rows.csv", index=False)
    nidsmon.train(folder / "rows.csv", "nsl-kdd", folder, epochs=2, device="cpu", families=True)
    return folder


def test_flagged_rows_get_their_family_or_unknown_and_others_none(folder, records):
    model = nidsmon.load_model(folder)
    scored = model.score(labelled(records, "neptune", "smurf", "portsweep", "xterm"))
    commonest = scored.groupby("label").family.agg(lambda names: names.mode()[0]).to_dict()
    assert commonest == {
        "neptune": "DoS",
        "smurf": "DoS",
        "portsweep": "Probe",
        "xterm": "unknown",
        "normal": "unknown",
    }
    assert scored.family.notna().equals(scored.anomalous)
    assert model.score(scored).equals(scored) and model.score(scored[:0]).empty
    for value in (np.nan, np.inf):
        assert set(model.score(scored.query("label == 'smurf'").assign(hot=value)).family) == {"unknown"}


def test_evaluate_counts_known_kinds_new_kinds_and_false_alarms_apart(run, folder, records, tmp_path):
    rows = labelled(records, "neptune", "apache2", "xterm")
    rows.to_csv(tmp_path / "test.csv", index=False)
    figures = json.loads(run("evaluate", tmp_path / "test.csv", "--model", folder, "--json").out)
    scored = nidsmon.load_model(folder).score(rows)
    known, new = scored.query("label == 'neptune'").family, scored.query("label in ('apache2', 'xterm')").family
    assert (figures["known_kinds_flagged"], figures["new_kinds_flagged"], figures["false_alarms_flagged"]) == (
        40,
        80,
        20,
    )
    assert figures["known_kinds_right"] == (known == "DoS").mean() > 0.5
    assert figures["new_kinds_right"] == (new == "DoS").mean() > 0.25
    assert figures["new_kinds_unknown"] == (new == "unknown").mean() >= 0.5


def test_score_replaces_its_own_family_column_but_never_the_tables(run, folder, records, tmp_path):
    once, twice, own = (tmp_path / f"{name}.csv" for name in ("once", "twice", "own"))
    nidsmon.score(folder / "rows.csv", folder, once)
    nidsmon.score(once, folder, twice)
    assert once.read_text() == twice.read_text() and pd.read_csv(once).family.iloc[-1] == "Probe"
    records.assign(family="mine").to_csv(own, index=False)
    assert "family of its own" in run("score", own, "--model", folder, "-o", tmp_path / "out.csv").err
    nidsmon.score(own, "nsl-kdd", tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv").family) == {"mine"}


@pytest.mark.parametrize("change", [{"names": ["DoS"]}, {"names": list("abcdef")}, {"radius": "far"}, {"kinds": 5}])
def test_damaged_families_are_refused(folder, tmp_path, change):
    path = shutil.copytree(folder, tmp_path / "model") / "model.json"
    description = json.loads(path.read_text())
    description["families"] |= change
    path.write_text(json.dumps(description))
    with pytest.raises(nidsmon.InputError, match="damaged"):
        nidsmon.load_model(path.parent)
