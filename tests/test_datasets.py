"""Every download here comes from a server of the test's own, on loopback."""

import gzip
import hashlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from nidsmon import datasets
from tests.tables import FORMS, made_up_rows

PUBLISHED = datasets.DATASETS["nsl-kdd"]
CONTENT = {
    file.name: FORMS["nsl-kdd"].text(made_up_rows("nsl-kdd", 160 + 4 * place)).encode()
    for place, file in enumerate(PUBLISHED.files)
}


@pytest.fixture(autouse=True)
def mirror(monkeypatch, tmp_path):
    """Serves made-up files, which stand in the catalogue for the published ones."""
    state = SimpleNamespace(files=dict(CONTENT), asked=[], withheld=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(unquote(self.path))
            if (content := state.files.get(unquote(self.path).rpartition("/")[2])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content) + state.withheld))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        state.address = f"http://127.0.0.1:{server.server_port}"
        files = [
            replace(file, size=len(content), sha256=hashlib.sha256(content).hexdigest())
            for file, content in zip(PUBLISHED.files, CONTENT.values(), strict=True)
        ]
        monkeypatch.setitem(datasets.DATASETS, "nsl-kdd", replace(PUBLISHED, address=state.address, files=files))
        monkeypatch.delenv(datasets.MIRROR_VARIABLE, raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield state
        server.shutdown()


def fetched():
    return {path.name: path.read_bytes() for path in PUBLISHED.folder.iterdir()}


def test_the_list_gives_each_source_terms_and_citation(run, mirror):
    listing = run("datasets").out
    for dataset in datasets.DATASETS.values():
        assert all(fact in listing for fact in (dataset.name, dataset.source, dataset.terms, dataset.citation))
    assert "Run `nidsmon datasets fetch nsl-kdd`" in listing and not mirror.asked


def test_fetch_then_train_and_evaluate_by_name(run):
    assert "run `nidsmon datasets fetch nsl-kdd`" in run("train", "nsl-kdd").err
    assert run("datasets", "fetch", "nsl-kdd").status == 0
    assert fetched() == CONTENT and f"Fetched, in {PUBLISHED.folder}" in run("datasets").out
    assert "the bundled model nsl-kdd" in run("evaluate", "nsl-kdd").err
    assert (
        "120 normal rows of nsl-kdd on cpu, and saved in nsl-kdd-model"
        in run("train", "nsl-kdd", "--device", "cpu").out
    )
    result = run("evaluate", "nsl-kdd", "--json")
    assert json.loads(result.out)["rows"] == 164 and "the model in nsl-kdd-model" in result.err


def test_only_what_is_missing_or_damaged_is_fetched_again(mirror):
    shares = []
    datasets.fetch("nsl-kdd", progress=lambda *share: shares.append(share))
    assert dict(shares) == dict.fromkeys(CONTENT, 1)
    (PUBLISHED.folder / "KDDTest+.txt").write_text("damaged")
    mirror.asked.clear()
    datasets.fetch("nsl-kdd")
    assert (mirror.asked, fetched()) == (["/KDDTest+.txt"], CONTENT)


def test_the_option_comes_before_the_variable(run, mirror, monkeypatch):
    mirror.files = {}
    monkeypatch.setenv(datasets.MIRROR_VARIABLE, f"{mirror.address}/variable/")
    run("datasets", "fetch", "nsl-kdd")
    run("datasets", "fetch", "nsl-kdd", "--mirror", f"{mirror.address}/option")
    assert mirror.asked == ["/variable/KDDTrain+.txt", "/option/KDDTrain+.txt"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"files": {}}, "404"), ({"files": {"KDDTrain+.txt": b"other"}}, "SHA-256 differs"), ({"withheld": 9}, "9 more")],
)
def test_a_failure_is_one_line_and_leaves_no_file(run, mirror, fault, cause):
    vars(mirror).update(fault)
    result = run("datasets", "fetch", "nsl-kdd")
    assert (result.status, result.out, result.err.count("\n"), fetched()) == (1, "", 1, {})
    assert cause in result.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("datasets fetch unsw-nb15", "manual download: get it from https://research.unsw.edu.au"),
        ("train kyoto", "manual download: get it from http://www.takakura.com"),
        ("datasets fetch mnist", "must be one of nsl-kdd, unsw-nb15"),
        ("datasets fetch nsl-kdd --mirror folder", "must be an http"),
    ],
)
def test_what_cannot_be_fetched_says_why(run, mirror, command, cause):
    result = run(*command.split())
    assert (result.status, cause in result.err, mirror.asked) == (2, True, [])


def test_the_checksums_are_those_of_the_published_files(shared):
    for file in PUBLISHED.files:
        content = gzip.decompress((shared / "datasets/nsl-kdd" / f"{file.name}.gz").read_bytes())
        assert (len(content), hashlib.sha256(content).hexdigest()) == (file.size, file.sha256)
