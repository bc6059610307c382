"""The fully connected networks: the thesis's two autoencoders, and two classifiers that preceded the CNN study."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from nidsmon.networks.base import Classifier, Network, divergence_from_prior, drawn


def _layers(*sizes: int, activation: Callable[[], nn.Module]) -> nn.Sequential:
    """The last has no activation."""
    return nn.Sequential(*[part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())][:-1])


class Ae(Network):
    def __init__(self, inputs: int, hidden: int = 512, latent: int = 64, softmax: bool = True) -> None:
        super().__init__()
        self.settings = {"hidden": hidden, "latent": latent, "softmax": softmax}
        self.encoder = _layers(inputs, hidden, hidden // 2, latent, activation=nn.Sigmoid).append(nn.Sigmoid())
        self.decoder = _decoder(latent, hidden, inputs, nn.Sigmoid, softmax)

    def latent_and_reconstruction(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return (latent := self.encoder(rows)), self.decoder(latent)

    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        return (self(rows) - targets).square().sum(1)


class Vae(Network):
    def __init__(self, inputs: int, hidden: int = 512, latent: int = 64, softmax: bool = True) -> None:
        super().__init__()
        self.settings = {"hidden": hidden, "latent": latent, "softmax": softmax}
        self.encoder = _layers(inputs, hidden, hidden // 2, 2 * latent, activation=nn.LeakyReLU)
        self.decoder = _decoder(latent, hidden, inputs, nn.LeakyReLU, softmax)

    def posterior(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(rows).chunk(2, 1)
        return mean, log_variance

    def latent_and_reconstruction(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return (latent := self.posterior(rows)[0]), self.decoder(latent)

    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        return self.loss_and_latent(rows, targets, kl_weight)[0]

    def loss_and_latent(self, rows: Tensor, targets: Tensor, kl_weight: float) -> tuple[Tensor, Tensor]:
        posterior = self.posterior(rows)
        latent = drawn(*posterior)
        return (self.decoder(latent) - targets).square().sum(1) + kl_weight * divergence_from_prior(*posterior), latent

    def divergence(self, rows: Tensor) -> Tensor:
        return divergence_from_prior(*self.posterior(rows))


def _decoder(latent: int, hidden: int, outputs: int, activation: Callable[[], nn.Module], softmax: bool) -> nn.Module:
    layers = _layers(latent, hidden // 2, hidden, outputs, activation=activation)
    return layers.append(nn.Softmax(1)) if softmax else layers


class Fcn(Classifier):
    def __init__(self, inputs: int, hidden: int = 128) -> None:
        super().__init__()
        self.settings = {"hidden": hidden}
        self.layers = _layers(inputs, hidden, hidden // 2, hidden // 4, 1, activation=nn.ReLU)

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers(rows).squeeze(1)


class VaeSoftmax(Classifier):
    """A VAE with a softmax over normal and attack on its latent vector. The two are trained together."""

    def __init__(self, inputs: int, hidden: int = 128, latent: int = 16) -> None:
        super().__init__()
        self.settings = {"hidden": hidden, "latent": latent}
        self.vae = Vae(inputs, hidden, latent, softmax=False)
        self.classes = nn.Linear(latent, 2)

    def forward(self, rows: Tensor) -> Tensor:
        return self.classes(self.vae.posterior(rows)[0]).diff().squeeze(1)

    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        own, latent = self.vae.loss_and_latent(rows, rows, kl_weight)
        return own + functional.cross_entropy(self.classes(latent), targets.long(), reduction="none")
