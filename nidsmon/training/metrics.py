"""How well scores separate attacks from normal rows. Attack is the positive class."""

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

Flags = NDArray[np.bool_]
Figures = dict[str, float | None]

MAX_GROUPS = 1 << 20
_ATTACK, _FLAGGED, _FLAG_BITS = 1, 2, 2


def measure(
    is_attack: Flags, scores: NDArray[np.float64], is_flagged: Flags, counts: NDArray[np.int64] | None = None
) -> Figures:
    """Each entry stands for `counts` rows. A figure that they leave undefined, such as one class's AUROC, is None."""
    counts = np.ones(len(scores), np.int64) if counts is None else counts
    attacks, normal = int(counts[is_attack].sum()), int(counts[~is_attack].sum())
    caught, false_alarms = int(counts[is_flagged & is_attack].sum()), int(counts[is_flagged & ~is_attack].sum())
    missed, passed = attacks - caught, normal - false_alarms
    has_both, weights = attacks > 0 and normal > 0, counts.astype(np.float64)
    return {
        "rows": attacks + normal,
        "accuracy": _ratio(caught + passed, attacks + normal),
        "precision": _ratio(caught, caught + false_alarms),
        "recall": _ratio(caught, attacks),
        "f1": _ratio(2 * caught, 2 * caught + missed + false_alarms),
        "f1_normal": _ratio(2 * passed, 2 * passed + missed + false_alarms),
        "mcc": float(metrics.matthews_corrcoef(is_attack, is_flagged, sample_weight=weights)) if has_both else None,
        "auroc": float(metrics.roc_auc_score(is_attack, scores, sample_weight=weights)) if has_both else None,
        "false_positive_rate": _ratio(false_alarms, normal),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


class Tally:
    """Counts a stream of rows by score, class and verdict, in bounded memory.

    Past `MAX_GROUPS`, scores lose their last bits and so tie with their neighbours. Only the AUROC can feel that.
    """

    def __init__(self) -> None:
        self._keys, self._counts = np.empty(0, np.int64), np.empty(0, np.int64)
        self._waiting: list[NDArray[np.int64]] = []
        self._dropped_bits = 0

    def add(self, is_attack: Flags, scores: NDArray[np.float64], is_flagged: Flags) -> None:
        ranks = scores.astype(np.float32).view(np.int32).astype(np.int64)  # Not negative, so the bits sort alike.
        self._waiting.append(ranks << _FLAG_BITS | is_attack * _ATTACK | is_flagged * _FLAGGED)
        if sum(map(len, self._waiting)) > MAX_GROUPS:
            self._merge()

    def figures(self) -> Figures:
        return measure(*self.groups())

    def groups(self) -> tuple[Flags, NDArray[np.float64], Flags, NDArray[np.int64]]:
        """Class, score, verdict and count, by rising score."""
        self._merge()
        scores = (self._keys >> _FLAG_BITS).astype(np.int32).view(np.float32).astype(np.float64)
        return self._keys & _ATTACK > 0, scores, self._keys & _FLAGGED > 0, self._counts

    def _merge(self) -> None:
        keys = np.concatenate([self._keys, *self._waiting])
        counts = np.pad(self._counts, (0, len(keys) - len(self._counts)), constant_values=1)
        self._waiting = []
        while True:
            dropped = ((1 << self._dropped_bits) - 1) << _FLAG_BITS
            keys, groups = np.unique(keys & ~dropped, return_inverse=True)
            counts = np.bincount(groups, counts).astype(np.int64)
            if len(keys) <= MAX_GROUPS:
                break
            self._dropped_bits += 1
        self._keys, self._counts = keys, counts
