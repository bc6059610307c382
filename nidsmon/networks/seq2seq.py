"""An LSTM encoder and decoder that translate a row, read a few inputs a step, into a sentence of one word: its class.

The decoder's only input is the start token, so the label cannot reach it.
"""

from torch import Tensor, nn
from torch.nn import functional

from nidsmon.networks.base import Classifier

_LAYERS = 2


class Seq2Seq(Classifier):
    def __init__(self, inputs: int, step: int = 8, hidden: int = 32) -> None:
        super().__init__()
        self.settings = {"step": step, "hidden": hidden}
        self._padding = -inputs % step
        self.encoder = nn.LSTM(step, hidden, _LAYERS, batch_first=True)
        self.decoder = nn.LSTM(1, hidden, _LAYERS, batch_first=True)
        self.output = nn.Linear(hidden, 1)

    def forward(self, rows: Tensor) -> Tensor:
        _, state = self.encoder(functional.pad(rows, (self._padding, 0)).unflatten(1, (-1, self.encoder.input_size)))
        word, _ = self.decoder(rows.new_ones(len(rows), 1, 1), state)
        return self.output(word).flatten()
