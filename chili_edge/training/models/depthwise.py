"""A depthwise convolution that trains quickly on a CPU.

oneDNN has no fast gradient for a 5x5 depthwise kernel, nor for a strided one in bfloat16. Its
fallbacks are up to fifty times slower, and would take most of a training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class DepthwiseConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        return _Depthwise.apply(x, self.weight, self.stride[0])


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        y = functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))
        ctx.save_for_backward(x.to(y.dtype), weight)
        ctx.stride = stride
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        wide = gradient if ctx.stride == 1 else gradient.float()
        reach, channels = weight.shape[-1] // 2, len(weight)
        missing = [(side - 1) % ctx.stride for side in x.shape[2:]]
        by_input = functional.conv_transpose2d(
            wide, weight.to(wide.dtype), None, ctx.stride, reach, missing, channels
        )
        return by_input, _by_weight(x, gradient, weight, ctx.stride), None


def _by_weight(x: Tensor, gradient: Tensor, weight: Tensor, stride: int) -> Tensor:
    kernel = weight.shape[-1]
    if kernel <= 3:
        return conv2d_weight(x, weight.shape, gradient, stride, kernel // 2, 1, len(weight))
    # Each map is convolved with its own gradient, with the images side by side as channels.
    maps = x.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
    kernels = gradient.flatten(0, 1)[:, None]
    each = functional.conv2d(maps, kernels, None, 1, kernel // 2, stride, len(kernels))
    return each[..., :kernel, :kernel].reshape(len(x), *weight.shape).float().sum(dim=0)
