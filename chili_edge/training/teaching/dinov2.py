"""A detector on DINOv2-S (Oquab et al., 2023; Apache-2.0), too slow for anything but teaching.

The pretrained weights stay as they are, outside the checkpoint. Low-rank terms beside them learn
(Hu et al., 2021), which is a third less work and leaves little room to learn wrong labels by heart.
"""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from chili_edge.detection.head import Head
from chili_edge.training.models.architectures import STRIDES
from chili_edge.training.models.blueprint import Blueprint, Layer
from chili_edge.training.models.network import Network
from chili_edge.training.pretrained import MEAN_RGB, SPREAD_RGB, download_weights

MODEL_NAME = "facebook/dinov2-small"
WINDOW_PX = 384  # the crop to train it on

_CELL_PX, _PATCH_PX = 16, 14  # images shrink by this ratio, so that patches fall on the head's grid
_HEAD_WIDTH = 64  # of one attention head
_RANK = 16
_FIXED_BLOCKS = 3
_MAP_WIDTH = 64

Weights = dict[str, Tensor]


def dinov2_detector(names: tuple[str, ...]) -> Network:
    layers = (
        Layer("conv", _MAP_WIDTH),  # its place is taken by the transformer
        Layer("conv", 64, 3),
        Layer("conv", 64, 3),  # 2
        Layer("conv", 128, 3, 2, inputs=(0,)),
        Layer("conv", 128, 3),  # 4
        Layer("conv", 128, 3, 2),
        Layer("conv", 128, 3),  # 6
    )
    network = Network(Blueprint("dinov2", layers, (2, 4, 6), Head(names, STRIDES)))
    network.layers[0] = _Transformer(download_weights(MODEL_NAME))
    return network


def _within(weights: Weights, prefix: str) -> Weights:
    return {n.removeprefix(prefix): t for n, t in weights.items() if n.startswith(prefix)}


class _Adapted(nn.Module):
    """A fixed linear layer, with an optional trained term of low rank."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, learns: bool) -> None:
        super().__init__()
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("bias", bias, persistent=False)
        self.change = None
        if learns:
            down = nn.Linear(weight.shape[1], _RANK, bias=False)
            up = nn.Linear(_RANK, len(weight), bias=False)
            nn.init.zeros_(up.weight)
            self.change = nn.Sequential(down, up)

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(x, self.weight, self.bias)
        return y if self.change is None else y + self.change(x)


class _Block(nn.Module):
    """Each norm's scale and shift, and each branch's gain, is folded into the nearest layer."""

    def __init__(self, weights: Weights, learns: bool) -> None:
        super().__init__()

        def after(norm: str, *names: str) -> _Adapted:
            weight = torch.cat([weights[f"{name}.weight"] for name in names])
            bias = torch.cat([weights[f"{name}.bias"] for name in names])
            scale, shift = weights[f"{norm}.weight"], weights[f"{norm}.bias"]
            return _Adapted(weight * scale, bias + weight @ shift, learns)

        def before(gain: str, name: str) -> _Adapted:
            by = weights[f"{gain}.lambda1"]
            weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
            return _Adapted(by[:, None] * weight, by * bias, learns=False)

        parts = (f"attention.attention.{part}" for part in ("query", "key", "value"))
        self.split = after("norm1", *parts)
        self.join = before("layer_scale1", "attention.output.dense")
        self.widen = after("norm2", "mlp.fc1")
        self.narrow = before("layer_scale2", "mlp.fc2")

    def forward(self, x: Tensor) -> Tensor:
        parts = self.split(_normalized(x)).unflatten(2, (3, -1, _HEAD_WIDTH))
        attended = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4))
        x = x + self.join(attended.transpose(1, 2).flatten(2))
        return x + self.narrow(functional.gelu(self.widen(_normalized(x))))


def _normalized(tokens: Tensor) -> Tensor:
    return functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6)


class _Transformer(nn.Module):
    """Gives a map at stride 8, from the tokens after every third block."""

    kernel: Tensor
    places: Tensor
    summary: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        first = _within(weights, "embeddings.")
        kernel = first["patch_embeddings.projection.weight"] / SPREAD_RGB
        bias = first["patch_embeddings.projection.bias"] - (kernel * MEAN_RGB).sum(dim=(1, 2, 3))
        places = first["position_embeddings"]
        fixed = {
            "kernel": kernel,
            "places": (places[:, 1:] + bias).unflatten(1, (37, 37)).permute(0, 3, 1, 2),
            "summary": first["cls_token"] + places[:, :1],
        }
        for name, tensor in fixed.items():
            self.register_buffer(name, tensor, persistent=False)
        self.blocks = nn.ModuleList(
            _Block(_within(weights, f"encoder.layer.{n}."), n >= _FIXED_BLOCKS) for n in range(12)
        )
        self.to_map = nn.Sequential(
            nn.Conv2d(4 * len(kernel), 4 * _MAP_WIDTH, 1, bias=False),
            nn.BatchNorm2d(4 * _MAP_WIDTH),
            nn.SiLU(),
            nn.PixelShuffle(2),
        )

    def forward(self, images: Tensor) -> Tensor:
        grid = [side // _CELL_PX for side in images.shape[2:]]
        images = functional.interpolate(images, [_PATCH_PX * n for n in grid], mode="bilinear")
        patches = functional.conv2d(images, self.kernel, stride=_PATCH_PX)
        tokens = patches.new_zeros(len(patches), 4 * len(self.kernel), *grid)
        total = patches.new_zeros(grid)
        for rows, columns in product(*map(_windows, grid)):
            seen = self._attend(patches[..., rows, columns])
            # A window knows its middle best.
            trust = torch.outer(*(torch.bartlett_window(n + 3)[1:-2] for n in seen.shape[2:]))
            tokens[..., rows, columns] += trust.to(total) * seen
            total[rows, columns] += trust.to(total)
        return self.to_map(tokens / total)

    def _attend(self, patches: Tensor) -> Tensor:
        grid = patches.shape[2:]
        x = patches + functional.interpolate(self.places, grid, mode="bicubic")
        x = torch.cat([self.summary.expand(len(x), -1, -1), x.flatten(2).transpose(1, 2)], dim=1)
        tapped = []
        for number, block in enumerate(self.blocks, 1):
            x = block(x)
            if number % 3 == 0:
                tapped.append(_normalized(x[:, 1:]))
        return torch.cat(tapped, dim=2).unflatten(1, grid).permute(0, 3, 1, 2)


def _windows(cells: int) -> list[slice]:
    """A large image is seen in windows of the trained size, because boxes are learnt from the
    spacing of the position embeddings, which stretch to whatever they are given."""
    window = WINDOW_PX // _CELL_PX
    spare = max(0, cells - window)
    starts = np.linspace(0, spare, 1 + math.ceil(spare / (0.75 * window))).astype(int)
    return [slice(start, start + window) for start in starts]
