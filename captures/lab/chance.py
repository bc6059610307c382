"""The random distributions and pacing that make traffic uneven."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from random import Random


def fork(rng: Random) -> Random:
    """A generator for one task, so that the order in which tasks run does not change what each of them does."""
    return Random(rng.getrandbits(64))


def pick_popular[Item](rng: Random, items: Sequence[Item]) -> Item:
    """Pick by Zipf's law: the n-th item is chosen 1/n as often as the first."""
    return rng.choices(items, [1 / rank for rank in range(1, len(items) + 1)])[0]


def heavy_tailed(rng: Random, mean: float, spread: float = 1.0) -> float:
    """A log-normal value with the given mean, cut off at 50 times that."""
    return min(rng.lognormvariate(math.log(mean) - spread**2 / 2, spread), 50 * mean)


async def paced(count: int, seconds: float, rng: Random, jitter: float = 0.0) -> AsyncIterator[int]:
    """Yield `count` times over `seconds`, each step late by up to `jitter` of the gap."""
    start = time.monotonic()
    for step in range(count):
        due = start + (step + rng.uniform(0, jitter)) * seconds / count
        await asyncio.sleep(max(0, due - time.monotonic()))
        yield step
