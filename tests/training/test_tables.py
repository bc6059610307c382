import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidsmon
from nidsmon.schemas.columns import load_schema
from nidsmon.scoring.encoding import MAX_LEARNT_WORDS, OTHER_WORDS
from nidsmon.training import metrics
from nidsmon.training.sample import RowSample
from tests.tables import FORMS, made_up_rows, write_table

PUBLISHED = {
    "kyoto/20061101.txt.gz": ("kyoto", 3661, 338),
    "kyoto/201501_sampled.txt.gz": ("kyoto", 20_000, 10_000),
    "kyoto/201502_sampled.txt.gz": ("kyoto", 20_000, 10_000),
    "mawilab/20170827_flow_001_sample.csv.gz": ("mawilab", 40_780, 29_251),
    "nsl-kdd/KDDTest-21.arff.gz": ("nsl-kdd", 11_850, 2152),
    "unsw-nb15/UNSW-NB15_1.sample-with-header.csv.gz": ("unsw-nb15", 3000, 2902),
    "unsw-nb15/UNSW_NB15_testing-set.csv.gz": ("unsw-nb15", 82_332, 37_000),
}


def train(tables, **options):
    return nidsmon.train(tables, epochs=1, device="cpu", **options)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_train_and_evaluate(shared, name):
    model = train(shared / "datasets" / name, max_rows=300)
    rows = nidsmon.evaluate(shared / "datasets" / name, model)["rows"]
    assert (model.schema.name, rows, model.provenance["training_data"][0]["rows"]) == PUBLISHED[name]


@pytest.mark.parametrize("form", ["nsl-kdd", "unsw partition", "unsw raw", "kyoto", "trabid", "mawilab flows"])
def test_labels_and_what_leaks_them_never_reach_a_model(tmp_path, form):
    rows = made_up_rows(FORMS[form].schema, 160)
    leaks = dict.fromkeys(["id", "difficulty", "ids_detection", "malware_detection", "ashula_detection", "taxonomy"], 5)
    plain = write_table(tmp_path / "plain.txt", form, rows)
    model = train(plain)
    again = train(write_table(tmp_path / "leaks.txt", form, [row | leaks for row in rows]))
    labels = {name: rows[1][name] for name in ("label", "class", "status", "attack_cat") if name in rows[1]}
    attacks = write_table(tmp_path / "attacks.txt", form, [row | leaks | labels for row in rows])
    nidsmon.score(plain, model, tmp_path / "plain.parquet")
    nidsmon.score(attacks, again, tmp_path / "attacks.parquet")
    assert not {*leaks, *labels} & set(model.encoding.columns)
    assert pd.read_parquet(tmp_path / "plain.parquet").score.equals(pd.read_parquet(tmp_path / "attacks.parquet").score)


def test_score_writes_the_files_own_columns_and_every_row(tmp_path):
    rows = made_up_rows("unsw-nb15", 160)
    rows[3]["sbytes"] = ""
    tables = [write_table(tmp_path / form, form, rows) for form in ("unsw raw, header", "unsw raw")]
    nidsmon.score(tables, train(tables), tmp_path / "out.csv")
    scored, source = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(tables[0])
    pd.testing.assert_frame_equal(scored.iloc[:160, :-2], source, check_dtype=False)
    assert scored.score[:160].tolist() == scored.score[160:].tolist()


def test_a_model_for_the_wire_needs_only_its_own_columns(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = write_table(tmp_path / "all.csv", "unsw partition", made_up_rows("unsw-nb15", 160))
    result = run("train", table, "--wire", "--epochs", 1)
    assert "120 normal rows of unsw-nb15" in result.out and "saved in unsw-nb15-model" in result.out
    kept = nidsmon.load_model("unsw-nb15-model").encoding.columns
    assert "sbytes" in kept and not {"sttl", "ct_state_ttl", "tcprtt", "stcpb"} & set(kept)
    pd.read_csv(table)[[*kept, "label"]].to_csv("few.csv", index=False)
    whole, few = (run("evaluate", name, "--json") for name in (table, "few.csv"))
    assert json.loads(whole.out) == json.loads(few.out) and "the model in unsw-nb15-model" in few.err
    assert train("few.csv", wire=True).encoding.columns == kept
    assert "lacks unsw-nb15's columns" in run("train", "few.csv", "-o", "other").err


def test_a_narrower_form_trains_a_model_that_also_scores_the_wider(tmp_path, caplog):
    rows = made_up_rows("trabid", 160)
    narrow, wide = (write_table(tmp_path / form, form, rows) for form in ("trabid, 43", "trabid"))
    train(narrow, output=tmp_path / "model")
    assert "lacks ip_type, ip_offset" in caplog.text
    assert nidsmon.evaluate(narrow, tmp_path / "model") == nidsmon.evaluate(wide, tmp_path / "model")


def test_a_sample_keeps_the_ranges_words_and_count_of_all_normal_rows(run, tmp_path):
    rows = made_up_rows("mawilab", 4000)
    rows[0] |= {"bytes": 9000, "pro": "132"}
    rows[1] |= {"bytes": 65_000, "pro": "2"}  # An attack.
    table = write_table(tmp_path / "rows.csv", "mawilab", rows)
    result = run("train", table, "--max-rows", 100, "--epochs", 1, "-o", tmp_path / "model")
    assert "a uniform sample of 100 of 3,000 normal rows" in result.out
    encoding = nidsmon.load_model(tmp_path / "model").encoding
    assert encoding.scaling["bytes"].high == 9000
    assert set(encoding.vocabulary["pro"]) - set(load_schema("mawilab").columns["pro"].vocabulary) == {"132"}


@given(chunk=st.integers(50, 3000), seed=st.integers(0, 9))
def test_the_sample_is_the_rows_with_the_lowest_keys_however_they_come(chunk, seed):
    sample = RowSample(200, seed)
    for batch in pa.table({"row": range(3000)}).to_batches(chunk):
        sample.add(pa.table(batch))
    lowest = np.random.default_rng(seed).random(3000).argsort()[:200]
    assert sample.table()["row"].to_pylist() == sorted(lowest)


def test_a_category_with_very_many_words_keeps_the_commonest(tmp_path):
    rows = [row | {"service": f"app{n}" if n % 2 else "usual"} for n, row in enumerate(made_up_rows("kyoto", 800))]
    model = train(write_table(tmp_path / "rows.txt", "kyoto", rows))
    words = model.encoding.vocabulary["service"]
    assert len(words) == MAX_LEARNT_WORDS + 1
    assert "usual" in words and words[-1] == OTHER_WORDS
    scores = model.score(pd.DataFrame([rows[0] | {"service": word} for word in ("app799", "new", None)])).score
    assert scores[0] == scores[1] < scores[2]


@pytest.mark.parametrize(("groups", "error"), [(1 << 20, 1e-12), (512, 1e-3)])
def test_a_tally_gives_the_figures_of_all_rows_at_once(monkeypatch, groups, error):
    monkeypatch.setattr(metrics, "MAX_GROUPS", groups)
    chance, tally = np.random.default_rng(0), metrics.Tally()
    attacks = chance.random(5000) < 0.3
    scores = np.exp(chance.normal(attacks)).astype(np.float32).astype(float)
    for part in np.array_split(np.arange(5000), 7):
        tally.add(attacks[part], scores[part], scores[part] > 2)
    whole = metrics.measure(attacks, scores, scores > 2)
    assert tally.figures() == whole | {"auroc": pytest.approx(whole["auroc"], abs=error)}


def test_a_table_with_no_complete_row_cannot_be_evaluated(tmp_path):
    table = write_table(tmp_path / "rows.txt", "nsl-kdd", [row | {"service": ""} for row in made_up_rows("nsl-kdd")])
    with pytest.raises(nidsmon.InputError, match="no row is complete"):
        nidsmon.evaluate(table, "nsl-kdd")
