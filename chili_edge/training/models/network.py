"""Builds and runs a blueprint."""

import math
from collections.abc import Mapping

import msgspec
import torch
from torch import Tensor, nn

from chili_edge.detection.head import Head
from chili_edge.training.models import blocks, chili_modules
from chili_edge.training.models.blueprint import Blueprint, Layer

_FIRST_SCORE = 0.005  # of every row, so that the background does not swamp the first steps


class Network(nn.Module):
    """Takes RGB from 0 to 1, and returns one map of logits for each level."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        # By convolution, once it is trained for INT8.
        self.input_ranges: dict[str, tuple[float, float]] = {}
        self.layers = nn.ModuleList()
        widths: list[int] = []
        for layer in blueprint.layers:
            module, width = _make(layer, [widths[n] for n in layer.inputs] if widths else [3])
            self.layers.append(module)
            widths.append(width)
        if blueprint.activation == "relu":
            self.use_relu()
        self.heads = nn.ModuleList(self._head(widths[n]) for n in blueprint.outputs)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for layer, module in zip(self.blueprint.layers, self.layers, strict=True):
            maps.append(module(*([maps[n] for n in layer.inputs] if maps else [images])))
        return [head(maps[n]) for head, n in zip(self.heads, self.blueprint.outputs, strict=True)]

    def adopt(self, tensors: Mapping[str, Tensor]) -> None:
        """Load weights, taking on their shapes: pruning leaves each layer a width of its own."""
        for name, own in self.state_dict(keep_vars=True).items():
            own.data = tensors[name].to(own.dtype, copy=True)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.out_channels = len(module.weight)
                module.groups = module.out_channels if module.groups > 1 else 1
                module.in_channels = module.weight.shape[1] * module.groups
            elif isinstance(module, nn.BatchNorm2d):
                module.num_features = len(module.weight)

    def use_relu(self) -> None:
        self.blueprint = msgspec.structs.replace(self.blueprint, activation="relu")
        for unit in self.modules():
            if isinstance(unit, blocks.ConvUnit) and isinstance(unit.activation, nn.SiLU):
                unit.activation = nn.ReLU(inplace=True)

    def replace_head(self, head: Head) -> None:
        self.blueprint = msgspec.structs.replace(self.blueprint, head=head)
        self.heads = nn.ModuleList(
            self._head(old.get_parameter("weight").shape[1]) for old in self.heads
        )

    def _head(self, width: int) -> nn.Conv2d:
        head = self.blueprint.head
        anchors = len(head.anchors_px[0]) if head.anchors_px else 1
        convolution = nn.Conv2d(width, anchors * head.fields, 1)
        assert convolution.bias is not None
        bias = convolution.bias.data.view(anchors, head.fields)
        if head.anchors_px:
            bias[:, 4] = math.log(_FIRST_SCORE)
            bias[:, 5:] = -math.log(len(head.names))
        else:
            bias[:, :4], bias[:, 4:] = 2, math.log(_FIRST_SCORE)
        return convolution


def rows_from_maps(maps: list[Tensor], fields: int) -> Tensor:
    """Batch x rows x fields, in the runtime's order."""
    return torch.cat(
        [x.permute(0, 2, 3, 1).reshape(len(x), -1, fields) for x in maps], dim=1
    ).float()


def _make(layer: Layer, widths: list[int]) -> tuple[nn.Module, int]:
    inputs, width = widths[0], layer.width
    repeats = range(layer.repeats)
    match layer.kind:
        case "conv":
            return blocks.ConvUnit(inputs, width, layer.kernel, layer.stride), width
        case "ghost_conv":
            return blocks.GhostConv(inputs, width, layer.kernel, layer.stride), width
        case "focus":
            return blocks.Focus(4 * inputs, width, layer.kernel), width
        case "csp":
            return blocks.CrossStage(
                inputs, width, [blocks.bottleneck(width // 2, layer.shortcut) for _ in repeats]
            ), width
        case "ghost_csp":
            return blocks.CrossStage(
                inputs, width, [blocks.ghost_bottleneck(width // 2) for _ in repeats]
            ), width
        case "spp" | "sppf":
            return blocks.PyramidPool(
                inputs, width, layer.kernels, chained=layer.kind == "sppf"
            ), width
        case "inverted":
            return blocks.inverted_bottleneck(
                inputs, width, layer.expansion, layer.stride, layer.kernels
            ), width
        case "upsample":
            return nn.Upsample(scale_factor=2), inputs
        case "concat":
            return blocks.Concat(), sum(widths)
        case "add":
            return blocks.Add(), inputs
        case "weighted_concat":
            return chili_modules.WeightedConcat(len(widths)), sum(widths)
        case "attention":
            return chili_modules.ThreeChannelAttention(inputs), inputs
        case "asff":
            return chili_modules.AdaptiveFusion(widths, widths.index(width)), width
