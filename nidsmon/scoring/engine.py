"""Batched inference on the CPU or a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from nidsmon.errors import InputError

DEVICES = ("auto", "cpu", "cuda")
_BLOCK_ROWS = {"cpu": 256, "cuda": 8192}  # On the CPU, a block's maps stay in the cache.


def choose_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise InputError(f"the device must be one of {', '.join(DEVICES)}, not {name!r}")
    has_gpu = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not has_gpu:
        cause = "no CUDA GPU was found" if torch.version.cuda else "this build of PyTorch has no CUDA support"
        raise InputError(f"cannot use the device cuda: {cause}; use --device cpu")
    return torch.device("cuda" if has_gpu else "cpu")


@contextmanager
def sparing_a_core() -> Iterator[None]:
    """For extraction. Torch's threads wait for each other, so one that has to share a core holds up them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads - 1, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@torch.inference_mode()
def run_in_blocks(
    function: Callable[[Tensor, Tensor], Tensor], numbers: Tensor, codes: Tensor, device: torch.device
) -> Tensor:
    """Apply `function` to gathered rows.

    Every block is padded to one size. Libraries choose their kernels by shape, so a row's result would otherwise
    depend, in its last digits, on how many rows came with it.
    """
    rows, size = numbers.shape[1], _BLOCK_ROWS[device.type]
    padding = (0, -rows % size if rows else size)
    blocks = (functional.pad(part.to(device), padding).split(size, 1) for part in (numbers, codes))
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        return torch.cat([function(*block) for block in zip(*blocks, strict=True)])[:rows].cpu()
