import hashlib
import json
import os
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import nidsmon
from nidsmon.scoring.repeats import distinct_rows
from tests.scenes import DEMO


@pytest.fixture(scope="module")
def model(model_folder):
    return nidsmon.load_model(model_folder, "cpu")


def test_the_threshold_flags_one_normal_row_in_twenty_and_the_scan(model, records):
    scored = model.score(records)
    share = scored.groupby("label").anomalous.mean()
    assert share["normal"] == pytest.approx(0.05, abs=0.002)
    assert share["portsweep"] == 1
    assert not (scored.score == model.threshold).any()


def test_sensitivities_flag_the_shares_that_they_state(model_folder, records):
    for sensitivity, share in (("low", 0.0125), ("high", 0.1)):
        model = nidsmon.load_model(model_folder, sensitivity=sensitivity)
        flagged = model.score(records.query("label == 'normal'")).anomalous.mean()
        assert flagged == pytest.approx(model.false_alarm_rate, abs=1e-5) == pytest.approx(share, abs=0.003)


def test_a_score_does_not_depend_on_the_rows_around_it(model, records):
    whole = model.score(records).score
    assert np.allclose(model.score(records[700:703]).score, whole[700:703], rtol=1e-5)
    assert model.score(records).score.equals(whole)
    assert model.score(records[:0]).empty


@pytest.mark.parametrize(
    "change",
    [{"service": "quic"}, {"flag": None}, {"src_bytes": 1e30}, {"duration": -5}, {"count": np.inf}, {"hot": np.nan}],
)
def test_what_training_never_saw_raises_the_score_and_is_the_first_reason(model, records, change):
    usual = model.score(records).nsmallest(1, "score")
    odd = usual.assign(**change)
    assert model.threshold < model.score(odd).score.item() < np.inf
    assert [model.explain(odd)[0][0].column] == list(change)


@given(value=st.floats(), column=st.sampled_from(["src_bytes", "serror_rate", "land", "count"]))
def test_no_number_gives_nan(model, records, value, column):
    assert 0 <= model.score(records[:1].assign(**{column: value})).score.item() < np.inf


@given(values=st.lists(st.sampled_from([0, 16, 10_000, 10_016, 10_200, 1e9, np.inf, np.nan, -1e9]), min_size=1))
def test_scoring_alike_rows_once_changes_no_score(generic, traffic, values):
    rows = traffic.sample(len(values), replace=True, random_state=0)
    table = pa.Table.from_pandas(rows.assign(target_failures=values, src_bytes=values[::-1]))
    assert np.array_equal(generic.scores_of_traffic(table), generic.scores(table))


def test_a_flood_costs_the_network_few_rows(generic, traffic):
    table = pa.Table.from_pandas(traffic.iloc[[0] * 500].assign(target_failures=np.arange(20_000, 20_500)))
    assert len(distinct_rows(*generic.encoding.gather(table), generic.scorer.encoder.ceilings)[0]) == 1


@pytest.fixture(scope="module")
def traffic():
    return nidsmon.extract(DEMO, "behavior").head(3)


def test_the_same_seed_gives_the_same_model_and_saving_changes_no_score(table, records, model):
    again, other = (nidsmon.train(table, "nsl-kdd", epochs=8, seed=seed, device="cpu") for seed in (0, 1))
    assert again.score(records).equals(model.score(records))
    assert other.threshold != model.threshold


def _edit(**changes):
    def apply(folder):
        path = folder / "model.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return apply


def _replace_weights(make):
    return lambda folder: ((folder / "model.safetensors").unlink(), make(folder / "model.safetensors"))


def _huge_vocabulary(folder):
    vocabulary = json.loads((folder / "model.json").read_text())["vocabulary"]
    _edit(vocabulary=vocabulary | {"service": list(map(str, range(100_000)))})(folder)


class _RunsCode:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def _pickled(folder):
    (folder / "model.safetensors").write_bytes(weights := pickle.dumps(_RunsCode()))
    _edit(weights_sha256=hashlib.sha256(weights).hexdigest())(folder)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model.json").unlink(), "model.json"),
        (lambda folder: (folder / "model.json").write_text("{"), "not JSON"),
        (lambda folder: (folder / "model.json").write_text("[]"), "damaged"),
        (lambda folder: (folder / "model.json").write_bytes(b"\xff\x00\xfe"), "damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"junk"), "checksum"),
        (_edit(threshold=-1), "threshold"),
        (_edit(threshold="high"), "damaged"),
        (_edit(columns=["duration"]), "columns"),
        (_edit(scaling={}), "damaged"),
        (_edit(architecture={"name": "cnvae", "maps": 10**9}), "do not fit"),
        (_edit(architecture={"name": "cnvae", "latent": 10**30}), "damaged"),
        (lambda folder: os.truncate(folder / "model.safetensors", 1 << 40), "larger than 256 MiB"),
        (lambda folder: os.truncate(folder / "model.json", 1 << 30), "larger than 16 MiB"),
        (lambda folder: (folder / "model.json").write_text("[" * 10**6), "damaged"),
        (_replace_weights(lambda path: path.symlink_to("/dev/zero")), "not a file"),
        (_huge_vocabulary, "more than 4,096 inputs"),
        (_pickled, "damaged"),
        (_edit(format_version=99), "upgrade nidsmon"),
    ],
)
def test_a_damaged_folder_gets_one_clear_line(run, model_folder, table, tmp_path, damage, cause):
    damage(shutil.copytree(model_folder, tmp_path / "model"))
    result = run("evaluate", table, "--model", tmp_path / "model")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


def test_cuda_gives_the_cpus_scores_or_else_a_clear_error(model_folder, model, records):
    if torch.cuda.is_available():
        on_gpu = nidsmon.load_model(model_folder, "cuda")
        assert np.allclose(on_gpu.score(records).score, model.score(records).score, rtol=1e-2)
    else:
        with pytest.raises(nidsmon.InputError, match="use --device cpu"):
            nidsmon.load_model(model_folder, "cuda")
