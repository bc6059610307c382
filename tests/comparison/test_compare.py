import base64
import json
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import nidsmon
from nidsmon.comparison import runs
from nidsmon.comparison.baselines import BASELINES
from nidsmon.comparison.embedding import Map
from nidsmon.comparison.field import choose_entrants, choose_protocols
from nidsmon.comparison.protocols import PROTOCOLS
from nidsmon.comparison.published import PUBLISHED
from nidsmon.comparison.summary import spread
from nidsmon.schemas.columns import load_schema
from nidsmon.scoring.devices import check_device
from nidsmon.training.rows import read_rows

PAIRS = "nsl-kdd-train-*"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(path.read_text())
        images = [address.partition(",")[2] for address in self.addresses if address.startswith("data:")]
        self.drawings = " ".join(base64.b64decode(image).decode() for image in images)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def data(records, tmp_path):
    """Small tables under NSL-KDD's names."""
    rows = records.sample(frac=1, random_state=0)
    rows.loc[rows.index[rows.label != "normal"][::2], "label"] = "neptune"
    (tmp_path / "data").mkdir()
    for name, part in {"KDDTrain+": rows[:400], "KDDTest+": rows[400:500], "KDDTest-21": rows[500:560]}.items():
        part.to_csv(tmp_path / "data" / f"{name}.csv", index=False)
    return tmp_path / "data"


@pytest.fixture
def compare(data, tmp_path, monkeypatch):
    """Without the drawing, which is slow. The result's `trained` names the trainings that began."""
    monkeypatch.setattr("nidsmon.comparison.page.charts", lambda section: [])
    monkeypatch.setattr(runs, "map_rows", lambda rows, schema: Map([], []))

    def call(models, protocols=PAIRS, stop_at=None, **options):
        def note(name, done, trainings):
            if done == stop_at:
                raise KeyboardInterrupt
            call.trained |= {name}

        call.trained = set()
        return nidsmon.compare(data, tmp_path / "out", models, protocols, device="cpu", progress=note, **options)

    return call


def test_the_command_prints_ours_beside_the_papers_and_writes_a_whole_page(run, data, tmp_path):
    options = ("--model", "adaboost,cnvae:paper", "--protocol", "nsl-kdd-train-test,trabid-*", "--epochs", 2)
    result = run("compare", data, "-o", tmp_path / "out", "--seeds", 2, *options)
    assert result.status == 0
    assert "trabid-thesis is left out: found no table named TRAbID*" in result.err
    share = (pd.read_csv(data / "KDDTest+.csv").label != "normal").mean()
    assert re.search(rf"always-attack +1 +{100 * share:.1f} ", result.out)
    assert re.search(r"adaboost +2 +[\d.]+ ± [\d.]+ +80\.5 ", result.out)
    assert len(pd.read_csv(tmp_path / "out/results.csv")) == 5
    page = Page(tmp_path / "out/report.html")
    assert len(page.addresses) == 5 and all(address.startswith("data:image/svg") for address in page.addresses)
    assert all(word in page.drawings for word in ("precision", "threshold", "epoch", "Probe", "processor time"))
    assert any(text.startswith("DoS (") for text in page.texts)


def test_protocols_with_one_training_set_share_a_training(compare):
    results = compare("mahalanobis").results
    assert len(compare.trained) == 2 and len(results) == 4
    assert set(results.rows) == {100, 60}


def test_an_interrupted_comparison_resumes_to_the_same_figures(compare, data, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        compare("isolation-forest", seeds=2, stop_at=2)
    resumed = compare("isolation-forest", seeds=2).results
    assert [name.split(" for")[0] for name in compare.trained] == ["isolation-forest, seed 1,"]
    whole = nidsmon.compare(data, tmp_path / "other", "isolation-forest", PAIRS, seeds=2).results
    pd.testing.assert_frame_equal(resumed.drop(columns="training_seconds"), whole.drop(columns="training_seconds"))


def test_a_result_is_reused_only_for_the_same_rows_and_recipe(compare, data, tmp_path):
    def trainings(epochs):
        compare("fcn", seeds=1, epochs=epochs)
        return sorted(name for name in compare.trained if name.startswith("fcn"))

    assert trainings(1) and trainings(2) and not trainings(1)
    pd.read_csv(data / "KDDTest-21.csv")[1:].to_csv(data / "KDDTest-21.csv", index=False)
    assert trainings(1) == ["fcn:paper, seed 0, for nsl-kdd-train-test21"]
    for path in (tmp_path / "out").rglob("nsl-kdd-train-test/fcn*"):
        path.write_text("{")
    assert trainings(1) == ["fcn:paper, seed 0, for nsl-kdd-train-test"]


def test_a_report_alone_trains_nothing(compare):
    compare("adaboost", seeds=1)
    assert set(compare((), train=False).results.model) == {"always-attack", "adaboost"}
    assert not compare.trained


def test_a_failed_training_is_reported_and_the_rest_run(compare, run, data, tmp_path):
    pd.read_csv(data / "KDDTrain+.csv").query("label == 'normal'").to_csv(data / "KDDTrain+.csv", index=False)
    result = run("compare", data, "-o", tmp_path / "out", "--model", "svm,mahalanobis", "--protocol", PAIRS)
    assert result.status == 1 and "mahalanobis" in result.out
    assert "needs both normal rows and attacks" in result.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "resnet"), "no model is named 'resnet'"),
        (("--protocol", "kdd"), "no protocol is named 'kdd'"),
        (("--protocol", "kyoto*"), "found none of 201501*, 201502*"),
        (("--seeds", 0), "at least 1"),
        (("--epochs", 0), "at least 1"),
        (("nowhere",), "nowhere is not a folder"),
        ((), "add --force"),
    ],
)
def test_bad_usage_writes_nothing(run, data, tmp_path, options, message):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.csv").write_text("mine")
    result = run("compare", data, "-o", tmp_path / "out", *options)
    assert result.status == 2 and message in result.err.splitlines()[-1]
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]


def test_every_published_figure_has_a_default_run():
    models = {entrant.name for entrant in choose_entrants((), None, check_device("cpu"))}
    assert {model for _, model, _ in PUBLISHED} <= models
    assert [protocol.name for protocol in choose_protocols(())] == list(PROTOCOLS)
    assert all(figure in PROTOCOLS[protocol].figures for protocol, _, figure in PUBLISHED)


@pytest.mark.parametrize("baseline", BASELINES, ids=lambda baseline: baseline.name)
def test_a_baseline_catches_a_scan_and_passes_most_new_normal_rows(baseline, table):
    schema = load_schema("nsl-kdd")
    rows = read_rows([table], schema, needs_labels=True)
    training, testing = (rows.take(np.arange(first, len(rows.table), 2)) for first in (0, 1))
    detector = baseline.fit(training, schema, 0, None)
    is_flagged = detector.scores(testing.table) > detector.threshold
    assert is_flagged[testing.is_attack].mean() > 0.9
    assert is_flagged[~testing.is_attack].mean() < 0.08


def test_spread():
    assert spread([0.8, 0.9, 1.0]) == "90.0 ± 10.0"
    assert spread([-0.0001], is_percent=False) == "0.000"
    assert spread([None, 0.5]) == "undefined"


def test_evaluate_writes_a_page_in_which_names_stay_text(run, data, model_folder, tmp_path):
    table = (data / "KDDTest+.csv").rename(data / "<script>$x^.csv")
    plain = run("evaluate", table, "--model", model_folder, "--json")
    result = run("evaluate", table, "--model", model_folder, "--json", "--report", tmp_path / "page.html")
    assert json.loads(result.out) == json.loads(plain.out)
    page = Page(tmp_path / "page.html")
    assert "script" not in page.tags and any(table.name in text for text in page.texts)
    assert {"always-attack", f"{100 * json.loads(plain.out)['accuracy']:.1f}"} <= set(page.texts)
    assert "threshold" in page.drawings and "DoS" in page.drawings


def test_evaluate_reports_on_a_few_rows_of_one_class(records, model_folder, tmp_path):
    records.head(5).to_csv(tmp_path / "few.csv", index=False)
    assert nidsmon.evaluate(tmp_path / "few.csv", model_folder, report=tmp_path / "page.html")["auroc"] is None
    assert "undefined" in Page(tmp_path / "page.html").texts


def test_a_report_replaces_no_table(run, table, model_folder):
    result = run("evaluate", table, "--model", model_folder, "--report", table)
    assert result.status == 2 and "must end in .html" in result.err
