import json

import nidsmon


def test_a_model_trained_on_nsl_kdd_separates_its_test_set(run, shared, tmp_path):
    tables = shared / "datasets" / "nsl-kdd"
    trained = run("train", tables / "KDDTrain+.txt.gz", "--schema", "nsl-kdd", "-o", tmp_path)
    assert "67,343 normal rows" in trained.out
    figures = json.loads(run("evaluate", tables / "KDDTest+.txt.gz", "--model", tmp_path, "--json").out)
    assert figures["rows"] == 22_544
    assert figures["auroc"] >= 0.95
    assert figures["accuracy"] >= 0.85


def test_so_does_the_bundled_one(shared):
    figures = nidsmon.evaluate(shared / "datasets" / "nsl-kdd" / "KDDTest+.txt.gz", "nsl-kdd")
    assert figures["auroc"] >= 0.95
    assert figures["accuracy"] >= 0.85
