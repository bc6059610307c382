"""How well scores separate attacks from normal rows. Attack is the positive class."""

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

Flags = NDArray[np.bool_]


def measure(is_attack: Flags, scores: NDArray[np.float64], is_flagged: Flags) -> dict[str, float | None]:
    """A figure that the rows leave undefined, such as the AUROC of one class, is None."""
    attacks, normal = int(is_attack.sum()), int((~is_attack).sum())
    caught, false_alarms = int((is_flagged & is_attack).sum()), int((is_flagged & ~is_attack).sum())
    missed, passed = attacks - caught, normal - false_alarms
    has_both = attacks > 0 and normal > 0
    return {
        "rows": len(scores),
        "accuracy": _ratio(caught + passed, len(scores)),
        "precision": _ratio(caught, caught + false_alarms),
        "recall": _ratio(caught, attacks),
        "f1": _ratio(2 * caught, 2 * caught + missed + false_alarms),
        "f1_normal": _ratio(2 * passed, 2 * passed + missed + false_alarms),
        "mcc": float(metrics.matthews_corrcoef(is_attack, is_flagged)) if has_both else None,
        "auroc": float(metrics.roc_auc_score(is_attack, scores)) if has_both else None,
        "false_positive_rate": _ratio(false_alarms, normal),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
