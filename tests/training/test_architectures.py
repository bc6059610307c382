import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import nidsmon
from nidsmon.cli.tables import _ARCHITECTURES
from nidsmon.networks import ARCHITECTURES, is_supervised
from nidsmon.networks.cnn_2d import Cnn2d
from nidsmon.schemas.columns import load_schema
from nidsmon.scoring.breakdown import break_down
from nidsmon.training.fit import fit
from nidsmon.training.recipes import recipe_for
from nidsmon.training.rows import read_rows
from tests.factories import write_capture
from tests.scenes import port_scan
from tests.tables import FORMS, made_up_rows, write_table


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    """MAWILab's four columns. Attacks are large packets, and 257 rows leave a last batch of one."""
    rows = [
        {"pro": "6", "packets": 1, "bytes": 40 + n % 50 + 1400 * (n % 3 == 0), "durat": 0, "status": status}
        for n in range(257)
        for status in ["anomaly" if n % 3 == 0 else "normal"]
    ]
    return write_table(tmp_path_factory.mktemp("narrow") / "rows.csv", "mawilab", rows)


@pytest.fixture(scope="module")
def classifier(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    nidsmon.train(table, "nsl-kdd", folder, "fcn", device="cpu")
    return folder


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_one_seed_gives_one_model_which_saves_scores_and_explains(narrow, tmp_path, arch, recipe):
    model, _, _ = (
        nidsmon.train(narrow, "mawilab", tmp_path / str(place), arch, recipe, 2, seed, "cpu")
        for place, seed in enumerate((0, 0, 1))
    )
    assert contents(tmp_path / "0") == contents(tmp_path / "1") != contents(tmp_path / "2")
    rows, loaded = pd.read_csv(narrow)[:3], nidsmon.load_model(tmp_path / "0", "cpu")
    rows.loc[1, "bytes"] = None
    scores = loaded.score(rows).score
    assert scores.equals(model.score(rows).score) and scores.between(0, 1 if is_supervised(arch) else 1e30).all()
    assert loaded.explain(rows)[0][0].column == "bytes"
    parts = break_down(loaded, read_rows([narrow], loaded.schema, True).table[:1])
    assert sorted(part.column.name for part in parts) == sorted(loaded.encoding.columns)
    assert arch in _ARCHITECTURES


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("arch", [*filter(is_supervised, ARCHITECTURES)])
def test_a_classifier_learns_its_labels(narrow, arch):
    schema = load_schema("mawilab")
    rows, recipe = (
        read_rows([narrow], schema, True),
        replace(recipe_for(arch), epochs=12, batch_size=52, learning_rate=0.02),
    )
    model = fit(rows.table, schema, arch, recipe, 0, "cpu", is_attack=rows.is_attack)
    assert np.array_equal(model.is_anomalous(model.scores(rows.table)), rows.is_attack)


@pytest.mark.parametrize(("arch", "flattened"), [("cnn-shallow", 3904), ("cnn-moderate", 7808), ("cnn-deep", 7680)])
@pytest.mark.parametrize(("activation", "pooling"), [("relu", "max"), ("tanh", "max"), ("tanh", "average")])
def test_the_cnns_are_the_slides_layers(arch, flattened, activation, pooling):
    network, rows = ARCHITECTURES[arch](122, activation, pooling).eval(), torch.rand(4, 122)
    activate = getattr(torch, activation)
    pool = {"max": torch.max_pool1d, "average": torch.avg_pool1d}[pooling]
    maps = rows[:, None]
    for place, layer in enumerate(network.convolutions):
        maps = activate(torch.conv1d(maps, layer.weight[:, :, 0], layer.bias, padding=1))
        maps = pool(maps, 2) if place or arch == "cnn-shallow" else maps
    values = maps.mT.flatten(1)
    assert values.shape[1] == flattened
    for layer in network.dense:
        values = activate(layer(values))
    assert torch.allclose(network(rows), network.output(values)[:, 0], atol=1e-6)


def test_an_image_has_ten_bits_for_a_number_and_eight_bits_in_a_pixel():
    image = Cnn2d([1, 3, 1]).images(torch.tensor([[0.25, 0, 1, 0, 1.0]])).flatten() * 255
    assert image.round().tolist() == [0b00100000, 0b00010000, 0b00000010] + [0] * 61
    assert Cnn2d([1] * 38 + [3, 70, 11]).side == 8 and Cnn2d([1] * 39 + [135, 13, 17]).side == 9


def test_the_thesis_recipe_is_linear_on_122_inputs_and_scores_by_its_loss(table, records):
    model = nidsmon.train(table, "nsl-kdd", recipe="paper", epochs=1, device="cpu")
    rows = read_rows([table], model.schema, True).normal().table[:50]
    inputs, _ = model.scorer.encoder(*model.encoding.gather(rows))
    sent = records.query("label == 'normal'").src_bytes
    assert inputs.shape[1] == 122
    assert np.allclose(inputs[:, 1 + 3 + 70 + 11], (sent[:50] - sent.min()) / np.ptp(sent), atol=1e-6)
    with torch.no_grad():
        loss = (model.scorer.network(inputs) - inputs).square().sum(1) + model.scorer.network.divergence(inputs)
    assert np.allclose(model.scores(rows), loss, rtol=1e-4)


@pytest.mark.parametrize(("arch", "recipe"), [("fcn", "tuned"), ("ae", "paper")])
def test_a_loss_or_a_probability_alerts_with_reasons(table, tmp_path, arch, recipe):
    model = nidsmon.train(table, "nsl-kdd", None, arch, recipe, epochs=5, device="cpu")
    (alert,) = nidsmon.replay(write_capture(tmp_path / "scan.pcap", port_scan(ports=300)), model=model)
    assert alert.threshold < alert.score <= (1 if model.is_classifier else np.inf)
    assert alert.reasons[0].share > 0 and alert.reasons[0].observed != alert.reasons[0].usual


def test_train_says_what_a_classifier_learned_from(run, narrow, tmp_path):
    result = run("train", narrow, "--arch", "cnn-2d", "--pooling", "average", "--max-rows", 200, "-o", tmp_path)
    assert "cnn-2d (tuned) on a uniform sample of 200 of 257 rows (86 attacks)" in result.out
    assert nidsmon.load_model(tmp_path).scorer.network.settings == {"activation": "relu", "pooling": "average"}


@pytest.mark.parametrize(
    ("options", "form", "cause"),
    [
        (["--arch", "resnet"], "nsl-kdd", "one of cnvae, ae"),
        (["--recipe", "best"], "nsl-kdd", "tuned or paper"),
        (["--pooling", "max"], "nsl-kdd", "--pooling is for cnn-shallow"),
        (["--arch", "cnn-deep", "--activation", "elu"], "nsl-kdd", "relu or tanh"),
        (["--arch", "fcn"], "nsl-kdd", "needs attacks"),
        (["--arch", "fcn", "--schema", "unsw-nb15"], "unsw raw, 46", "no label column"),
        (["--families"], "nsl-kdd", "two of the families DoS, Probe"),
        (["--families"], "mawilab", "those of mawilab do not"),
    ],
)
def test_what_cannot_be_trained_gets_one_clear_line(run, tmp_path, options, form, cause):
    rows = [row | {"label": "normal"} for row in made_up_rows(FORMS[form].schema, 160)]
    result = run("train", write_table(tmp_path / "rows.txt", form, rows), *options, "-o", tmp_path / "model")
    assert result.status == 2 and cause in result.err.splitlines()[-1] and not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"architecture": {"name": "fcn", "hidden": 10**8}}, "do not fit"),
        ({"architecture": {"name": "seq2seq", "hidden": 10**8, "step": 10**8}}, "do not fit"),
        ({"architecture": {"name": "vae-softmax", "latent": 10**30}}, "damaged"),
        ({"architecture": {"name": "vae", "hidden": 10**8}, "score": {"name": "whitened"}}, "do not fit"),
        ({"architecture": {"name": "cnn-deep", "pooling": "best"}}, "unknown activation"),
        ({"score": {"name": "whitened"}}, "fcn has no score"),
        ({"score": {"name": "magic"}}, "unknown score"),
    ],
)
def test_a_description_of_another_network_is_refused_without_building_it(classifier, tmp_path, changes, cause):
    path = shutil.copytree(classifier, tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(nidsmon.InputError, match=cause):
        nidsmon.load_model(path.parent)


def test_ctrl_c_in_training_or_saving_leaves_the_old_model(classifier, narrow, tmp_path, monkeypatch):
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    folder = shutil.copytree(classifier, tmp_path / "model")
    monkeypatch.setattr("os.fsync", interrupt)  # Once the new weights are written.
    for progress in (interrupt, None):
        with pytest.raises(KeyboardInterrupt):
            nidsmon.train(narrow, output=folder, epochs=1, force=True, progress=progress)
        assert contents(folder) == contents(classifier)


def test_a_killed_training_leaves_the_old_model(classifier, narrow, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "model")
    script = (
        "import nidsmon, signal, sys\n"
        "nidsmon.train(sys.argv[1], output=sys.argv[2], force=True, progress=lambda *_: signal.raise_signal(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, narrow, folder], check=False).returncode == -signal.SIGKILL
    assert contents(folder) == contents(classifier)
