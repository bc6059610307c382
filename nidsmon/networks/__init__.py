"""The torch modules. A network maps encoded rows to their reconstruction, and gives a loss to train on."""

from nidsmon.networks.cnvae import Cnvae

ARCHITECTURES = {"cnvae": Cnvae}
