import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from benchmarks.engine.rows import generated_rows, trained
from nidsmon.scoring import engine
from nidsmon.training.recipes import Recipe

# The script's own six packages, and none of the product's other dependencies.
WITHOUT_THE_REST = """
import runpy, sys
for name in "sklearn scipy typer rich textual tomlkit platformdirs pooch pcapy scapy psutil matplotlib".split():
    sys.modules[name] = None
runpy.run_module("benchmarks.engine", run_name="__main__")
"""


def test_the_gpu_script_passes_its_checks_with_six_packages():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    command = [sys.executable, "-c", WITHOUT_THE_REST, "--device", device, "--rows", "512"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("passed: ") == 5 and "Training, nidsmon" in result.stdout


@pytest.mark.parametrize("slower", ["cpu", "gpu"])
def test_auto_starts_on_the_cpu_and_settles_on_the_faster_device(slower):
    model, used = trained(Recipe(), "cpu"), []
    gathered = model.encoding.gather(generated_rows(10))

    def work(scorer, _):
        used.append("cpu" if scorer is model.scorer else "gpu")
        time.sleep(0.15 if used[-1] == slower else 0.03)

    model.scorer.register_forward_pre_hook(work)
    auto = engine.Engine(model.scorer, "auto", torch.device("cpu"))
    auto.scores(*gathered)
    assert (used, auto.device) == (["cpu"], "cpu")
    for _ in range(45):
        auto.scores(*gathered)
    assert "gpu" in used and slower not in used[-4:]


def test_training_starts_again_on_the_cpu_if_the_gpu_fails(monkeypatch, caplog):
    def lost(*_):
        raise RuntimeError("CUDA error: device not ready")

    monkeypatch.setattr(torch.cuda, "get_rng_state", lost)
    model = trained(Recipe(), "cuda")
    assert "starts again on the CPU" in caplog.text and model.device == "cpu"
    assert model.threshold == trained(Recipe(), "cpu").threshold


def test_several_threads_give_the_scores_of_one_to_the_bit():
    model = trained(Recipe(), "cpu")
    gathered = model.encoding.gather(generated_rows(5000))
    scores = engine.run_in_blocks(model.scorer, *gathered, threads=4)
    assert torch.equal(scores, engine.run_in_blocks(model.scorer, *gathered)) and not scores.requires_grad
