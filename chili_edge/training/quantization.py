"""Quantization-aware training: convolutions see their inputs and weights rounded as INT8 will."""

import torch
from torch import Tensor, nn

from chili_edge.training.models.network import Network

_LEVELS = 127
_RANGE_MOMENTUM = 0.05


class _RoundingConv(nn.Conv2d):
    seen: Tensor  # the lowest and highest input, as moving averages

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            with torch.no_grad():
                extremes = torch.stack([x.min(), x.max()]).float()
                self.seen.lerp_(extremes, _RANGE_MOMENTUM if self.seen.any() else 1.0)
        # TensorRT's symmetric grid is the coarser of the two targets', so it is the one to learn.
        # Folding the batch norm scales whole channels, which changes no per-channel rounding.
        weight = _rounded(self.weight, self.weight.detach().abs().amax(dim=(1, 2, 3), keepdim=True))
        return self._conv_forward(_rounded(x, self.seen.abs().max()), weight, self.bias)


def _rounded(x: Tensor, limit: Tensor) -> Tensor:
    """The gradient passes straight through. Nothing is clipped: a network would come to rely on
    that, and its float form, which the gate compares with, would be wrong."""
    step = limit.clamp(min=1e-8) / _LEVELS
    return x + ((x / step).round() * step - x).detach()


def start_rounding(network: Network) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.__class__ = _RoundingConv
            module.register_buffer("seen", torch.zeros(2))


def stop_rounding(network: Network) -> None:
    """Back to plain convolutions, keeping the ranges for `build --int8`."""
    for name, module in network.named_modules():
        if isinstance(module, _RoundingConv):
            low, high = module.seen.tolist()
            network.input_ranges[name] = low, high
            del module.seen
            module.__class__ = nn.Conv2d  # type: ignore[assignment]
