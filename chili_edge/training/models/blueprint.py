"""A detector's structure as plain data, so that a checkpoint needs no code."""

from typing import Literal

import msgspec

from chili_edge.detection.head import Head

Kind = Literal[
    "conv", "ghost_conv", "focus", "csp", "ghost_csp", "spp", "sppf", "inverted",
    "upsample", "concat", "add", "weighted_concat", "attention", "asff",
]  # fmt: skip


class Layer(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Kind
    width: int = 0  # output channels, where the kind does not settle them
    kernel: int = 1
    stride: int = 1
    inputs: tuple[int, ...] = (-1,)  # layer numbers; -1 is the layer before
    repeats: int = 1
    shortcut: bool = True
    expansion: int = 1
    kernels: tuple[int, ...] = ()


class Blueprint(msgspec.Struct, frozen=True):
    architecture: str
    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]  # the layer that each level of the head reads
    head: Head
    activation: Literal["silu", "relu"] = "silu"
