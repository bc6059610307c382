"""Finds the rows that are sure to score alike. In a flood nearly all do, just when the scorer is short of time."""

import numpy as np
import torch
from torch import Tensor

_SEED = 0


def distinct_rows(numbers: Tensor, codes: Tensor, ceilings: Tensor) -> tuple[Tensor, Tensor]:
    """Of gathered rows: the places of some that stand for all, and for each row which of those stands for it."""
    capped = np.minimum(numbers.numpy(), ceilings.numpy()[:, None])
    words = np.concatenate([capped.view(np.uint32), codes.numpy().astype(np.uint32)])
    factors = np.random.default_rng(_SEED).integers(1 << 63, size=len(words), dtype=np.uint64) * 2 + 1
    _, chosen, places = np.unique(np.einsum("i,ij->j", factors, words), return_index=True, return_inverse=True)
    collided = np.flatnonzero((words != words.take(chosen[places], 1)).any(0))  # These stand for themselves.
    places[collided] = len(chosen) + np.arange(len(collided))
    return torch.from_numpy(np.append(chosen, collided)), torch.from_numpy(places)
