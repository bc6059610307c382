"""The figures that the two papers print, in percent, as they print them.

Mai, "Anomaly-CNVAE" (thesis, 2021), tables 5.2 and 5.3; Kim's slides for the CNN study (SNTA 2018).
"""

_THESIS_SPLITS = ("nsl-kdd-thesis", "unsw-nb15-thesis", "trabid-thesis")
_KDD_PAIRS = ("nsl-kdd-train20-test", "nsl-kdd-train20-test21", "nsl-kdd-train-test", "nsl-kdd-train-test21")
_MAWILAB = ("mawilab-002", "mawilab-003", "mawilab-004")  # The slide heads both of its last columns Flow 003.

_ROWS = (
    (_THESIS_SPLITS, "ae:paper", "accuracy", "69.28 58.61 62.44"),
    (_THESIS_SPLITS, "vae:paper", "accuracy", "72.63 70.60 64.19"),
    (_THESIS_SPLITS, "cnvae:paper", "accuracy", "83.60 79.49 70.35"),
    (_THESIS_SPLITS, "ae:paper", "f1_normal", "66.94 53.52 41.11"),
    (_THESIS_SPLITS, "vae:paper", "f1_normal", "70.71 70.67 47.19"),
    (_THESIS_SPLITS, "cnvae:paper", "f1_normal", "81.02 78.49 57.22"),
    (_KDD_PAIRS, "adaboost", "accuracy", "82.5 65.5 80.5 58.7"),
    (_KDD_PAIRS, "svm", "accuracy", "79.6 56.5 79.1 56.4"),
    (_KDD_PAIRS, "random-forest", "accuracy", "78.3 53.4 76.1 50.3"),
    (_KDD_PAIRS, "seq2seq:paper", "accuracy", "99 99 99 99"),
    *((_KDD_PAIRS, f"cnn-{depth}:paper", "f1", "<80 <80 <80 <80") for depth in ("shallow", "moderate", "deep")),
    (_MAWILAB, "cnn-shallow:paper", "f1", "65.44 59.27 61.33"),
    (_MAWILAB, "cnn-moderate:paper", "f1", "65.41 67.66 59.76"),
    (_MAWILAB, "cnn-deep:paper", "f1", "65.45 67.86 56.76"),
)
PUBLISHED = {
    (protocol, model, figure): value
    for protocols, model, figure, values in _ROWS
    for protocol, value in zip(protocols, values.split(), strict=True)
}
