"""Muon (Jordan et al., 2024) for hidden weights, beside AdamW for the rest.

Orthogonalized updates reach a given loss in fewer steps, and steps are what a CPU is short of.
PyTorch's own Muon takes no convolution kernels, and uses bfloat16 even where a CPU emulates it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.92


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take Muon steps, scaled to the size of AdamW's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"] if group.get("orthogonal") else ():
                if weight.grad is None:
                    continue
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                self.state[weight].setdefault("step", torch.zeros(()))  # AdamW's loader expects it
                velocity.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonalize(weight.grad.lerp(velocity, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(
                    update.view(weight.shape), alpha=-0.2 * group["lr"] * max(update.shape) ** 0.5
                )
                weight.grad = None  # so that AdamW passes over it
        super().step()


def parameter_groups(
    modules: Iterable[nn.Module], lr: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Hidden layers, which have no bias, are orthogonalized and decay. Depthwise ones decay."""
    hidden: list[Tensor] = []
    depthwise: list[Tensor] = []
    rest: list[Tensor] = []
    for module in modules:
        is_hidden = isinstance(module, nn.Conv2d | nn.Linear) and module.bias is None
        group = (
            rest if not is_hidden else hidden if getattr(module, "groups", 1) == 1 else depthwise
        )
        group.extend(module.parameters(recurse=False))
    return [
        {"params": hidden, "lr": lr, "weight_decay": weight_decay, "orthogonal": True},
        {"params": depthwise, "lr": lr, "weight_decay": weight_decay},
        {"params": rest, "lr": lr, "weight_decay": 0.0},
    ]


def _orthogonalize(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T.contiguous()
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
