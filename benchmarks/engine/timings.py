"""The engine beside the plain eager layers. Both go from host arrays to scores on the host.

The plain layers get encoded rows, and give the bare squared error. The engine also encodes and whitens.
"""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from statistics import median

import torch
from torch import Tensor

from benchmarks.engine.rows import SCHEMA, generated_rows, trained
from benchmarks.plain import PlainCnvae
from nidsmon.layers.pooled import gpu_kernels
from nidsmon.networks.cnvae import Cnvae
from nidsmon.scoring.encoding import Encoder, fit_encoding
from nidsmon.scoring.scorer import WhitenedResiduals
from nidsmon.training.descent import descend
from nidsmon.training.recipes import Recipe, recipe_for

PLAIN_BATCHES = {"cpu": (32, 64, 128, 256, 512, 1024), "cuda": (4096, 16_384, 65_536, 262_144)}
TRAINING = {"cpu": Recipe(epochs=4), "cuda": Recipe(epochs=40)}


def seconds(work: Callable[[], object], runs: int = 3, warm_up: int = 1) -> float:
    times = []
    for _ in range(warm_up + runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times[warm_up:])


@torch.inference_mode()
def plain_scores(plain: PlainCnvae, inputs: Tensor, batch: int, device: str) -> Tensor:
    blocks = (block.to(device) for block in inputs.split(batch))
    return torch.cat([(plain(block) - block).square().sum(1) for block in blocks]).cpu()


def scoring(device: str, count: int) -> None:
    rows, model = generated_rows(count, 1), trained(Recipe(), device)
    gathered = model.encoding.gather(rows)
    assert isinstance(model.scorer.network, Cnvae)
    inputs, plain = model.scorer.encoder(*gathered)[0].contiguous(), PlainCnvae(model.scorer.network).to(device)
    by_batch = {batch: seconds(partial(plain_scores, plain, inputs, batch, device)) for batch in PLAIN_BATCHES[device]}
    batch = min(by_batch, key=by_batch.__getitem__)
    line(f"Scoring, plain layers, best batch ({batch})", count / by_batch[batch], 1)
    for label, each in (("thesis's network", model), ("tuned, with its mixture", trained(recipe_for("cnvae"), device))):
        own = seconds(partial(each.engine.scores, *each.encoding.gather(rows)))
        line(f"Scoring, {label}, {each.scorer.encoder.width} inputs", count / own, by_batch[batch] / own)
    one = [part[:, :256].clone() for part in gathered]
    own = seconds(partial(model.engine.scores, *one), 200, 10)
    plain_one = seconds(partial(plain_scores, plain, inputs[:256], 256, device), 200, 10)
    line(f"Scoring one batch of 256, in {own * 1000:.2f} ms", 256 / own, plain_one / own)


def plain_loop(plain: PlainCnvae, inputs: Tensor, recipe: Recipe) -> float:
    optimiser = torch.optim.Adam(plain.parameters(), recipe.learning_rate)
    steps = recipe.epochs * math.ceil(len(inputs) / recipe.batch_size)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(recipe.epochs):
        losses = []
        for batch in torch.randperm(len(inputs), device=inputs.device).split(recipe.batch_size):
            optimiser.zero_grad()
            (loss := plain.loss(inputs[batch], recipe.kl_weight)).backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.detach())
    return torch.stack(losses).mean().item()


def training(device: str, count: int) -> None:
    """From the same weights, with the same optimiser and schedule, at batches of 256."""
    rows, recipe, losses = generated_rows(count), TRAINING[device], {}
    encoding = fit_encoding(rows, SCHEMA)
    gathered = [part.to(device) for part in encoding.gather(rows)]
    inputs = Encoder(encoding).to(device)(*gathered)[0].contiguous()
    network = Cnvae(inputs.shape[1]).to(device)

    def own() -> None:
        scorer = WhitenedResiduals(encoding, deepcopy(network)).to(device)
        losses["own"] = descend(scorer, gathered, None, recipe, None).by_epoch[-1]

    plain = seconds(lambda: losses.update(plain=plain_loop(PlainCnvae(network), inputs, recipe)))
    line(f"Training, plain loop, to a loss of {losses['plain']:.4f}", count * recipe.epochs / plain, 1)
    ours = seconds(own)
    line(f"Training, nidsmon, to a loss of {losses['own']:.4f}", count * recipe.epochs / ours, plain / ours)


def line(label: str, rate: float, ratio: float) -> None:
    print(f"| {label} | {rate:,.0f} | {ratio:.2f} |", flush=True)


def report(device: str, rows: int) -> None:
    name = torch.cuda.get_device_name() if device == "cuda" else f"the CPU, {torch.get_num_threads()} threads"
    if device == "cuda":
        name += ", with Triton" if gpu_kernels() else ", without Triton"
    print(f"\nOn {name}, torch {torch.__version__}\n\n| Work | Rows/s | × plain |\n| --- | ---: | ---: |")
    scoring(device, rows)
    training(device, min(rows, 20_480))
