"""Varies rendered crops, so that the locator leans on no one camera's colours or faults."""

import torch
from torch import Tensor
from torch.nn import functional

_IMAGES = ("color", "inverse_z", "mask", "on_fruit")


def augment(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    count = len(batch["color"])
    # Mirroring left to right also puts the depth lens on the other side. Most fruit hangs down.
    for axis, share in ((0, 0.35), (1, 0.15)):
        chosen = torch.rand(count) < share
        for key in _IMAGES:
            batch[key][chosen] = batch[key][chosen].flip(2 - axis)
        for key in ("window", "body", "centre"):
            batch[key][chosen, ..., axis] *= -1

    def each(spread: float, channels: int = 1) -> Tensor:
        return torch.randn(count, 1, 1, channels) * spread

    color = (batch["color"] / 255 + 1e-3) ** each(0.18).exp()
    grey = color.mean(dim=3, keepdim=True)
    color = (grey + (color - grey) * each(0.25).exp()) * (each(0.3) + each(0.08, 3)).exp()
    color += each(0.03).abs() + torch.randn_like(grey) * each(0.012)
    batch["color"] = (color * 255).clamp(0, 255)

    blotches = functional.interpolate(
        torch.rand(count, 1, 8, 8), scale_factor=4.0, mode="bilinear"
    )[:, 0]
    kept = blotches > (torch.rand(count, 1, 1) * 2 - 1.5)
    inverse_z = batch["inverse_z"] * kept
    batch["inverse_z"] = (
        inverse_z + (inverse_z > 0) * torch.randn_like(inverse_z) * each(0.002)[..., 0]
    )
    batch["on_fruit"] &= kept
    return batch
