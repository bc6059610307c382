"""What must hold on a GPU. Given the CPU, they run the GPU's batching there, without streams or graphs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from logging.handlers import BufferingHandler

import torch
from torch import Tensor

from benchmarks.engine.layers import assert_like_the_plain_layers, assert_the_first_of_equals_wins
from benchmarks.engine.rows import generated_rows, trained
from nidsmon.scoring.engine import Engine
from nidsmon.scoring.gpu import BLOCK_SIZES
from nidsmon.scoring.model import Model
from nidsmon.training.recipes import Recipe, recipe_for

TOLERANCE = 1e-3  # Of the score or, if that is smaller, the threshold.
NEAR_TIES = 1e-3  # The share of rows that may be off, because two places in a pool are equal to within rounding.


def assert_agree(model: Model, scores: Tensor, expected: Tensor) -> None:
    is_off = ~((scores - expected).abs() <= TOLERANCE * expected.clamp(min=model.threshold))
    assert scores.shape == expected.shape
    assert is_off.sum() <= NEAR_TIES * len(scores), f"{is_off.sum()} of {len(scores)} scores differ"


def forced(model: Model, device: str) -> Engine:
    return Engine(model.scorer, "cuda", torch.device(device))


@contextmanager
def warnings() -> Iterator[list[logging.LogRecord]]:
    handler, log = BufferingHandler(100), logging.getLogger("nidsmon.scoring.engine")
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


def outputs_gradients_and_ties_are_those_of_the_plain_layers(device: str) -> None:
    torch.manual_seed(0)
    assert_like_the_plain_layers(device, torch.float32, 256, inputs=122)
    assert_like_the_plain_layers(device, torch.float32, 70, inputs=45, maps=11, kernel=2, pool=3)
    assert_the_first_of_equals_wins(device, torch.float32)


def every_batch_size_gives_the_scores_of_float64(device: str) -> None:
    model = trained(recipe_for("cnvae"), "cpu")
    engine, exact = forced(model, device), deepcopy(model.scorer).double()
    numbers, codes = model.encoding.gather(generated_rows(2 * BLOCK_SIZES[-1] + 300, 1))
    with torch.no_grad():
        blocks = zip(numbers.double().split(1024, 1), codes.split(1024, 1), strict=True)
        expected = torch.cat([exact(*block) for block in blocks])
    for round_ in range(5 if device == "cuda" else 1):  # Enough to replay every graph, on other rows each time.
        for count in (len(expected) - round_, 0, 1, 256, 257, 2049):
            own = slice(round_, round_ + count)
            assert_agree(model, engine.scores(numbers[:, own], codes[:, own]), expected[own])
    assert engine.device == "cuda"


def models_trained_on_the_device_score_alike_on_both(device: str) -> None:
    for architecture, recipe in (("cnvae", "tuned"), ("vae", "paper"), ("cnn-shallow", "tuned"), ("seq2seq", "paper")):
        model = trained(recipe_for(architecture, recipe), device, architecture)
        losses, gathered = model.provenance["losses"], model.encoding.gather(generated_rows(1000, 1))
        assert model.provenance["recipe"]["device"] == device and losses[-1] < losses[0]
        engine = forced(model, device)
        for _ in range(5):
            assert_agree(model, engine.scores(*gathered), Engine(model.scorer).scores(*gathered))
        assert engine.device == "cuda"


def running_out_of_memory_shrinks_the_batch(device: str) -> None:
    model = trained(Recipe(), "cpu")
    gathered = model.encoding.gather(generated_rows(5000, 1))
    expected = Engine(model.scorer).scores(*gathered)

    def need_too_much(_: object, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].shape[1] > BLOCK_SIZES[0]:
            if device == "cuda":
                torch.empty(1 << 45, device=device)
            raise torch.OutOfMemoryError

    model.scorer.register_forward_pre_hook(need_too_much)
    engine = forced(model, device)
    assert_agree(model, engine.scores(*gathered), expected)
    assert engine.device == "cuda"


def a_device_lost_in_mid_batch_costs_no_row(device: str) -> None:
    model = trained(Recipe(), "cpu")
    gathered, blocks = model.encoding.gather(generated_rows(BLOCK_SIZES[-1] + 1, 1)), []
    expected = Engine(model.scorer).scores(*gathered)

    def fail_later(scorer: object, _: object) -> None:
        if scorer is not model.scorer:
            blocks.append(scorer)
            if len(blocks) > 1:
                raise RuntimeError("CUDA error: unspecified launch failure\nand advice")

    model.scorer.register_forward_pre_hook(fail_later)
    engine = forced(model, device)
    with warnings() as said:
        for _ in range(2):
            assert torch.equal(engine.scores(*gathered), expected)
    assert engine.device == "cpu" and [record.getMessage()[-14:] for record in said] == ["launch failure"]


CHECKS = (
    outputs_gradients_and_ties_are_those_of_the_plain_layers,
    every_batch_size_gives_the_scores_of_float64,
    models_trained_on_the_device_score_alike_on_both,
    running_out_of_memory_shrinks_the_batch,
    a_device_lost_in_mid_batch_costs_no_row,
)
