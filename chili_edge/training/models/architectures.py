"""The blueprints that `train --architecture` names."""

import math
from collections.abc import Collection

from chili_edge.detection.head import Head
from chili_edge.training.models.blueprint import Blueprint, Kind, Layer

STRIDES = (8, 16, 32)
CHILI_MODULES = ("hffn", "attention", "fusion")


def yolov5(
    name: str, head: Head, width: float, *, ghost: bool = False, modules: Collection[str] = ()
) -> Blueprint:
    """YOLOv5 6.0, with GN-YOLOv5s's Ghost blocks or any of YOLO-Chili's modules."""
    c64, c128, c256, c512, c1024 = (8 * math.ceil(c * width / 8) for c in (64, 128, 256, 512, 1024))
    conv: Kind = "ghost_conv" if ghost else "conv"
    csp: Kind = "ghost_csp" if ghost else "csp"
    join: Kind = "weighted_concat" if "fusion" in modules else "concat"
    skip = (6,) if "fusion" in modules else ()  # BiFPN's link from a level's input to its output
    layers = [
        Layer("conv", c64, 6, 2),
        Layer(conv, c128, 3, 2),
        Layer(csp, c128),
        Layer(conv, c256, 3, 2),
        Layer(csp, c256, repeats=2),  # 4
        Layer(conv, c512, 3, 2),
        Layer(csp, c512, repeats=3),  # 6
        Layer(conv, c1024, 3, 2),
        Layer(csp, c1024),
        Layer("sppf", c1024, kernels=(5, 5, 5)),
        Layer(conv, c512),  # 10
        Layer("upsample"),
        Layer(join, inputs=(-1, 6)),
        Layer(csp, c512, shortcut=False),
        Layer(conv, c256),  # 14
        Layer("upsample"),
        Layer(join, inputs=(-1, 4)),
        Layer(csp, c256, shortcut=False),  # 17
        Layer(conv, c256, 3, 2),
        Layer(join, inputs=(-1, 14, *skip)),
        Layer(csp, c512, shortcut=False),  # 20
        Layer(conv, c512, 3, 2),
        Layer(join, inputs=(-1, 10)),
        Layer(csp, c1024, shortcut=False),  # 23
    ]
    outputs: tuple[int, ...] = (17, 20, 23)
    if "attention" in modules:
        layers += [Layer("attention", inputs=(number,)) for number in outputs]
        outputs = tuple(range(len(layers) - 3, len(layers)))
    if "hffn" in modules:
        layers += [Layer("asff", c, inputs=outputs) for c in (c256, c512, c1024)]
        outputs = tuple(range(len(layers) - 3, len(layers)))
    return Blueprint(name, tuple(layers), outputs, head)


MOBILE_BACKBONE_LAYERS = 17


def mobile(head: Head) -> Blueprint:
    """MobileNetV4-Conv-S under a thin pyramid. ReLU and sums, because INT8 fuses them for free."""

    def inverted(width: int, expansion: int, kernels: tuple[int, int], stride: int = 1) -> Layer:
        return Layer("inverted", width, stride=stride, expansion=expansion, kernels=kernels)

    layers = (
        Layer("conv", 16, 3, 2),
        Layer("conv", 32, 3, 2),
        Layer("conv", 32),
        Layer("conv", 96, 3, 2),
        Layer("conv", 64),  # 4
        inverted(96, 3, (5, 5), stride=2),
        *[inverted(96, 2, (0, 3))] * 4,
        inverted(96, 4, (3, 0)),  # 10
        inverted(128, 6, (3, 3), stride=2),
        inverted(128, 4, (5, 5)),
        inverted(128, 4, (0, 5)),
        inverted(128, 3, (0, 5)),
        *[inverted(128, 4, (0, 3))] * 2,  # 16
        Layer("conv", 64),  # 17
        Layer("upsample"),
        Layer("conv", 64, inputs=(10,)),
        Layer("add", inputs=(-1, -2)),
        Layer("conv", 64, 3),  # 21
        Layer("conv", 32),
        Layer("upsample"),
        Layer("conv", 32, inputs=(4,)),
        Layer("add", inputs=(-1, -2)),
        Layer("conv", 32, 3),  # 26
        Layer("conv", 32, 3),  # 27
        Layer("conv", 64, 3, 2, inputs=(26,)),
        Layer("add", inputs=(-1, 21)),
        Layer("conv", 64, 3),  # 30
        Layer("conv", 64, 3, 2),
        Layer("add", inputs=(-1, 17)),
        Layer("conv", 64, 3),
        Layer("conv", 64, 3),  # 34
    )
    return Blueprint("mobile", layers, (27, 30, 34), head, "relu")
