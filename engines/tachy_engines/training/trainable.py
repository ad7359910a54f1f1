"""The layers that training changes, in torch: any adapter, the predictor and the joint."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ModelConfig, Wav2Vec2Config

_STORED_NAMES = {
    "embed": "decoder.prediction.embed",
    "lstm": "decoder.prediction.dec_rnn.lstm",
    "enc": "joint.enc",
    "pred": "joint.pred",
    "out": "joint.out",
    "adapter": "adapter",
}
_ALIGNMENT = 8
"""Matrix units are several times slower on widths that are not multiples of this."""


class Adapter(nn.Module):
    def __init__(self, config: Wav2Vec2Config, dropout: float) -> None:
        super().__init__()
        width, kernel = config.adapter_width, config.adapter_kernel
        self.norm = nn.LayerNorm(config.width)
        self.conv = nn.Conv1d(config.width, width, kernel, 2, kernel // 2)
        self.blocks = nn.ModuleList(
            nn.Conv1d(width, width, kernel, 1, kernel // 2) for _ in range(config.adapter_blocks)
        )
        self.drop_input, self.drop = nn.Dropout(1.5 * dropout), nn.Dropout(dropout)

    def forward(self, features: Tensor, counts: Tensor) -> Tensor:
        valid = torch.arange(features.shape[1], device=features.device) < counts[:, None, None]
        x = functional.gelu(self.conv(self.drop_input(self.norm(features)).transpose(1, 2) * valid))
        for block in self.blocks:
            x = x + functional.gelu(block(self.drop(x) * valid[..., ::2]))
        return x.transpose(1, 2)


class TrainableHead(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float = 0.0) -> None:
        super().__init__()
        encoder, head = config.encoder, config.head
        self.config = head
        self.adapter = Adapter(encoder, dropout) if isinstance(encoder, Wav2Vec2Config) else None
        width = encoder.adapter_width if isinstance(encoder, Wav2Vec2Config) else encoder.width
        self.embed = nn.Embedding(head.blank + 1, head.predictor_width, padding_idx=head.blank)
        self.lstm = nn.LSTM(
            head.predictor_width, head.predictor_width, head.predictor_layers, batch_first=True
        )
        self.enc = nn.Linear(width, head.joint_width)
        self.pred = nn.Linear(head.predictor_width, head.joint_width)
        self.out = nn.Linear(head.joint_width, head.outputs)
        self.drop, self.drop_prediction = nn.Dropout(dropout), nn.Dropout(2 * dropout)
        # CTC only helps where it shares trained layers with the transducer, which is in an adapter. Its head
        # is not stored, so it starts at zero, where it cannot disturb an adapter that is already trained.
        self.ctc = nn.Linear(width, 2 * (head.blank + 1)) if self.adapter else None
        for parameter in self.ctc.parameters() if self.ctc else ():
            nn.init.zeros_(parameter)

    def load(self, weights: Weights) -> None:
        with torch.no_grad():
            for name, parameter in self._stored().items():
                parameter.copy_(torch.tensor(weights[name]))

    def export(self) -> dict[str, NDArray[np.float32]]:
        return {name: parameter.detach().cpu().numpy().copy() for name, parameter in self._stored().items()}

    def hear(self, features: Tensor, counts: Tensor) -> Tensor:
        return self.drop(self.adapter(features, counts) if self.adapter else features)

    def logits(self, heard: Tensor, history: Tensor, dtype: torch.dtype) -> Tensor:
        """[rows, frames, labels + 1, outputs], with some impossible tokens after the blank as padding.

        `history` is a blank and then the labels. Only the joint, which is nearly all the work, uses `dtype`.
        """
        predictions = self.pred(self.drop_prediction(self.lstm(self.drop(self.embed(history)))[0]))
        hidden = (self.enc(heard).to(dtype)[:, :, None] + predictions.to(dtype)[:, None]).relu_()
        tokens, padding = self.config.blank + 1, -self.config.outputs % _ALIGNMENT
        weight, bias = (
            torch.cat([part[:tokens], part.new_full((padding, *part.shape[1:]), fill), part[tokens:]]).to(
                dtype
            )
            for part, fill in ((self.out.weight, 0.0), (self.out.bias, -1e4))
        )
        return functional.linear(hidden, weight, bias)

    def _stored(self) -> dict[str, Tensor]:
        parts = ((name.partition("."), parameter) for name, parameter in self.named_parameters())
        return {f"{_STORED_NAMES[own]}.{rest}": value for (own, _, rest), value in parts if own != "ctc"}
