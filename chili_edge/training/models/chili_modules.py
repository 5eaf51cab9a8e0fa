"""YOLO-Chili's three modules, each as its original authors define it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from chili_edge.training.models.blocks import ConvUnit


class ThreeChannelAttention(nn.Module):
    """CBAM's channel and spatial attention (Woo, 2018), then coordinate attention (Hou, 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(8, width // 16)
        self.channel = nn.Sequential(
            nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)
        self.squeeze = ConvUnit(width, hidden)
        self.rows = nn.Conv2d(hidden, width, 1)
        self.columns = nn.Conv2d(hidden, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = x.mean(dim=(2, 3), keepdim=True), x.amax(dim=(2, 3), keepdim=True)
        x = x * (self.channel(pooled[0]) + self.channel(pooled[1])).sigmoid()
        across = torch.cat([x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)
        x = x * self.spatial(across).sigmoid()
        # One batch norm serves both directions, so they pass through it side by side.
        strips = torch.cat(
            [x.mean(dim=3, keepdim=True), x.mean(dim=2, keepdim=True).transpose(2, 3)], dim=2
        )
        squeezed, height = self.squeeze(strips), x.shape[2]
        rows, columns = squeezed[:, :, :height], squeezed[:, :, height:].transpose(2, 3)
        return x * self.rows(rows).sigmoid() * self.columns(columns).sigmoid()


class WeightedConcat(nn.Module):
    """Resolution-adaptive fusion: a learned share for each input, as in BiFPN (Tan, 2020)."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.importance = nn.Parameter(torch.ones(count))

    def forward(self, *maps: Tensor) -> Tensor:
        shares = self.importance.relu()
        shares = shares * len(maps) / (shares.sum() + 1e-4)
        return torch.cat([x * shares[number] for number, x in enumerate(maps)], dim=1)


class AdaptiveFusion(nn.Module):
    """ASFF (Liu, 2019): all levels at one resolution, mixed by weights that vary by place."""

    def __init__(self, widths: list[int], level: int) -> None:
        super().__init__()
        width = widths[level]
        self.adapters = nn.ModuleList(_adapter(w, width, level - n) for n, w in enumerate(widths))
        self.cues = nn.ModuleList(ConvUnit(width, 16) for _ in widths)
        self.mixer = nn.Conv2d(16 * len(widths), len(widths), 1)
        self.output = ConvUnit(width, width, 3)

    def forward(self, *levels: Tensor) -> Tensor:
        maps = [adapt(x) for adapt, x in zip(self.adapters, levels, strict=True)]
        cues = torch.cat([cue(x) for cue, x in zip(self.cues, maps, strict=True)], dim=1)
        shares = functional.softmax(self.mixer(cues), dim=1)
        mixed = maps[0] * shares[:, :1]
        for number in range(1, len(maps)):
            mixed = mixed + maps[number] * shares[:, number : number + 1]
        return self.output(mixed)


def _adapter(inputs: int, outputs: int, halvings: int) -> nn.Module:
    if halvings == 0:
        return nn.Identity()
    if halvings < 0:
        return nn.Sequential(ConvUnit(inputs, outputs), nn.Upsample(scale_factor=2**-halvings))
    pools = [nn.MaxPool2d(3, 2, 1) for _ in range(halvings - 1)]
    return nn.Sequential(*pools, ConvUnit(inputs, outputs, 3, 2))
