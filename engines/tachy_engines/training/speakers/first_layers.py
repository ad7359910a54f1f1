"""A FastConformer's first layers in torch, frozen, for clips of one length.

The graphs give only an encoder's last output, and training makes up hours of audio a second on the GPU.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.checkpoints.layout import MEL_BANK, WINDOW
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.positions import distance_sinusoids


class FirstLayers:
    def __init__(
        self, config: ConformerConfig, weights: Weights, layers: int, device: str, dtype: torch.dtype
    ) -> None:
        self.config, self._layers, self._device, self._dtype = config, layers, device, dtype
        wanted = ("encoder.pre_encode.", *(f"encoder.layers.{layer}." for layer in range(layers)))
        self._weights = {
            name.removeprefix("encoder."): torch.tensor(weights[name]).to(device, dtype)
            for name in weights
            if name.startswith(wanted)
        }
        self._window = torch.tensor(weights[WINDOW], device=device)
        self._bank = torch.tensor(weights[MEL_BANK][0], device=device)
        self._sinusoids: dict[int, Tensor] = {}

    def mel_power(self, samples: Tensor) -> Tensor:
        """[rows, samples] to [rows, frames, bands]."""
        mel = self.config.mel
        emphasised = samples - mel.preemphasis * functional.pad(samples, (1, -1))
        spectra = torch.stft(
            emphasised,
            mel.fft_size,
            mel.hop,
            mel.window_size,
            self._window,
            pad_mode="constant",
            return_complex=True,
        )
        return spectra.mT[:, :-1].abs().square() @ self._bank.T

    def outputs(self, mel_power: Tensor) -> Iterator[Tensor]:
        """[rows, frames, width] for each layer."""
        features = (mel_power + self.config.mel.log_guard).log()
        if self.config.mel.normalize:
            features = (features - features.mean(1, True)) / (features.std(1, keepdim=True) + 1e-5)
        x = self._subsample(features.to(self._dtype))
        hidden = self._hidden_keys(x.shape[1])
        for layer in range(self._layers):
            name = f"layers.{layer}"
            x = x.add(self._feed_forward(x, name, 1), alpha=0.5)
            x = x + self._attention(self._norm(x, f"{name}.norm_self_att"), f"{name}.self_attn", hidden)
            x = x + self._convolution(self._norm(x, f"{name}.norm_conv"), f"{name}.conv")
            x = self._norm(x.add(self._feed_forward(x, name, 2), alpha=0.5), f"{name}.norm_out")
            yield x

    def _pair(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")

    def _linear(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self._pair(name)
        return functional.linear(x, weight.flatten(1), bias)

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._pair(name))

    def _subsample(self, features: Tensor) -> Tensor:
        def strided(x: Tensor, index: int) -> Tensor:
            weight, bias = self._pair(f"pre_encode.conv.{index}")
            # A kernel's layout decides the output's. With one input channel, only its strides tell.
            weight = torch.empty_like(weight, memory_format=torch.channels_last).copy_(weight)
            if self.config.causal_subsampling:
                return functional.conv2d(functional.pad(x, (2, 1, 2, 1)), weight, bias, 2, groups=x.shape[1])
            return functional.conv2d(x, weight, bias, 2, 1, groups=x.shape[1])

        x = strided(features[..., None].permute(0, 3, 1, 2), 0).relu_()
        for stage in range(1, self.config.subsampling_stages):
            x = strided(x, 3 * stage - 1).permute(0, 2, 3, 1)
            x = self._linear(x, f"pre_encode.conv.{3 * stage}").relu_().permute(0, 3, 1, 2)
        x = self._linear(x.transpose(1, 2).flatten(2), "pre_encode.out")
        return x * self.config.width**0.5 if self.config.scale_input else x

    def _feed_forward(self, x: Tensor, layer: str, which: int) -> Tensor:
        name = f"{layer}.feed_forward{which}"
        x = self._linear(self._norm(x, f"{layer}.norm_feed_forward{which}"), f"{name}.linear1")
        return self._linear(functional.silu(x), f"{name}.linear2")

    def _hidden_keys(self, frames: int) -> Tensor | None:
        """[queries, keys], for a model whose attention is limited."""
        left, right = self.config.contexts[0]
        if left < 0 and right < 0:
            return None
        index = torch.arange(frames, device=self._device)
        if self.config.chunked_attention and right >= 0:
            index, left, right = index // (right + 1), left // (right + 1), 0
        distance = index[:, None] - index
        return (distance > (left if left >= 0 else frames)) | (-distance > (right if right >= 0 else frames))

    def _attention(self, x: Tensor, name: str, hidden: Tensor | None) -> Tensor:
        rows, frames, width = x.shape
        if frames not in self._sinusoids:
            self._sinusoids[frames] = torch.tensor(distance_sinusoids(frames - 1, width)).to(x)

        def split(x: Tensor, part: str) -> Tensor:
            return self._linear(x, f"{name}.linear_{part}").unflatten(-1, (self.config.heads, -1))

        queries, keys, values = (split(x, part) for part in "qkv")
        scale = queries.shape[-1] ** -0.5
        content, position = ((queries + self._weights[f"{name}.pos_bias_{bias}"]) * scale for bias in "uv")
        by_distance = torch.einsum("rqhw,dhw->rhqd", position, split(self._sinusoids[frames], "pos"))
        index = torch.arange(frames, device=x.device)
        distances = (frames - 1 - index[:, None] + index).expand(rows, self.config.heads, -1, -1)
        scores = torch.einsum("rqhw,rkhw->rhqk", content, keys) + by_distance.gather(3, distances)
        if hidden is not None:
            scores = scores.masked_fill(hidden, -torch.inf)
        mixed = torch.einsum("rhqk,rkhw->rqhw", scores.softmax(-1), values)
        return self._linear(mixed.flatten(2), f"{name}.linear_out")

    def _convolution(self, x: Tensor, name: str) -> Tensor:
        x = functional.glu(self._linear(x, f"{name}.pointwise_conv1")).mT
        x = functional.pad(x, self.config.conv_context)
        x = functional.conv1d(x, *self._pair(f"{name}.depthwise_conv"), groups=x.shape[1]).mT
        norm = f"{name}.batch_norm"
        if self.config.conv_norm == "layer":
            x = self._norm(x, norm)
        else:
            gain = self._weights[f"{norm}.weight"] * (self._weights[f"{norm}.running_var"] + 1e-5).rsqrt()
            x = (x - self._weights[f"{norm}.running_mean"]).mul_(gain).add_(self._weights[f"{norm}.bias"])
        return self._linear(functional.silu(x), f"{name}.pointwise_conv2")
