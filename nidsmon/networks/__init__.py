"""The torch modules, by the name that `--arch` and `model.json` give them."""

from nidsmon.errors import InputError
from nidsmon.networks.base import Classifier, Network
from nidsmon.networks.cnn import DeepCnn, ModerateCnn, ShallowCnn
from nidsmon.networks.cnn_2d import Cnn2d
from nidsmon.networks.cnvae import Cnvae
from nidsmon.networks.dense import Ae, Fcn, Vae, VaeSoftmax
from nidsmon.networks.seq2seq import Seq2Seq

ARCHITECTURES: dict[str, type[Network]] = {
    "cnvae": Cnvae,
    "ae": Ae,
    "vae": Vae,
    "cnn-shallow": ShallowCnn,
    "cnn-moderate": ModerateCnn,
    "cnn-deep": DeepCnn,
    "cnn-2d": Cnn2d,
    "fcn": Fcn,
    "vae-softmax": VaeSoftmax,
    "seq2seq": Seq2Seq,
}


def is_supervised(architecture: str) -> bool:
    """Whether it learns from attacks as well as from normal rows."""
    if architecture not in ARCHITECTURES:
        raise InputError(f"the architecture must be one of {', '.join(ARCHITECTURES)}, not {architecture!r}")
    return issubclass(ARCHITECTURES[architecture], Classifier)
