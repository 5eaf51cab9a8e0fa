"""The building blocks of the YOLOv5, GhostNet and MobileNetV4 families."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from chili_edge.training.models.depthwise import DepthwiseConv


class ConvUnit(nn.Module):
    """Convolution, batch norm and activation. The network chooses which activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        linear: bool = False,
    ) -> None:
        super().__init__()
        self.conv = (DepthwiseConv if 1 < groups == inputs == outputs else nn.Conv2d)(
            inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False
        )
        self.norm = nn.BatchNorm2d(outputs, momentum=0.05)
        self.activation: nn.Module = nn.Identity() if linear else nn.SiLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


def depthwise(width: int, kernel: int, stride: int = 1, *, linear: bool = False) -> ConvUnit:
    return ConvUnit(width, width, kernel, stride, groups=width, linear=linear)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class GhostConv(nn.Module):
    """Half of the maps by convolution, and their "ghosts" by a cheap depthwise one."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, linear: bool = False
    ) -> None:
        super().__init__()
        self.primary = ConvUnit(inputs, outputs // 2, kernel, stride, linear=linear)
        self.cheap = depthwise(outputs // 2, 5, linear=linear)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return torch.cat([primary, self.cheap(primary)], dim=1)


def bottleneck(width: int, shortcut: bool) -> nn.Module:
    return (Residual if shortcut else nn.Sequential)(
        ConvUnit(width, width), ConvUnit(width, width, 3)
    )


def ghost_bottleneck(width: int) -> nn.Module:
    return Residual(GhostConv(width, width // 2), GhostConv(width // 2, width, linear=True))


def inverted_bottleneck(
    inputs: int, outputs: int, expansion: int, stride: int, kernels: tuple[int, ...]
) -> nn.Module:
    """MobileNetV4's block. `kernels`: depthwise before and after expanding, or 0 for none."""
    before, middle = kernels
    hidden = inputs * expansion
    units = [
        *([depthwise(inputs, before, linear=True)] if before else []),
        ConvUnit(inputs, hidden),
        *([depthwise(hidden, middle, stride)] if middle else []),
        ConvUnit(hidden, outputs, linear=True),
    ]
    return (Residual if stride == 1 and inputs == outputs else nn.Sequential)(*units)


class CrossStage(nn.Module):
    """YOLOv5's C3: half of the channels go through the blocks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, blocks: list[nn.Module]) -> None:
        super().__init__()
        self.through = ConvUnit(inputs, outputs // 2)
        self.around = ConvUnit(inputs, outputs // 2)
        self.merge = ConvUnit(outputs // 2 * 2, outputs)
        self.blocks = nn.Sequential(*blocks)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.blocks(self.through(x)), self.around(x)], dim=1))


class PyramidPool(nn.Module):
    """SPP, or SPPF when each pool reads the one before."""

    def __init__(
        self, inputs: int, outputs: int, kernels: tuple[int, ...], *, chained: bool
    ) -> None:
        super().__init__()
        self.reduce = ConvUnit(inputs, inputs // 2)
        self.merge = ConvUnit(inputs // 2 * (len(kernels) + 1), outputs)
        self.kernels, self.source = kernels, -1 if chained else 0

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.reduce(x)]
        for kernel in self.kernels:
            maps.append(functional.max_pool2d(maps[self.source], kernel, 1, kernel // 2))
        return self.merge(torch.cat(maps, dim=1))


class Focus(ConvUnit):
    """The stem of YOLOv5 before 6.0: each 2 x 2 patch becomes four groups of channels."""

    def forward(self, x: Tensor) -> Tensor:
        patches = [x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return super().forward(torch.cat(patches, dim=1))


class Concat(nn.Module):
    def forward(self, *maps: Tensor) -> Tensor:
        return torch.cat(maps, dim=1)


class Add(nn.Module):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second
