"""What the locator is taught."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from chili_edge.localization import estimates as e
from chili_edge.training.locator.network import Marks

OFF_FRUIT_M = 0.012
PICK_TOLERANCE_M = 0.01
COVERAGE = 0.95


def gap_to_body_m(points_m: Tensor, body: Tensor) -> Tensor:
    return ((body[..., :3] - points_m[:, None]).norm(dim=2) - body[..., 3]).amin(dim=1)


def locator_loss(
    rows: Tensor, marks: Marks, grid: Tensor, batch: dict[str, Tensor], cautious: bool
) -> Tensor:
    """`cautious` would rather stay on the part that is seen than reach for a hidden centre."""
    hidden, diameter_m, length_m, stalk_seen, tip_seen, too_close = batch["facts"].T
    body = batch["body"]
    truth_m = torch.stack([batch["centre"], body[:, 0, :3], body[:, -1, :3]], dim=1)
    centring = (1 - hidden) ** 2 + 0.05 if cautious else 1 - 0.7 * hidden
    importance = torch.stack([centring, 0.2 + 0.8 * stalk_seen, 0.1 + 0.4 * tip_seen], dim=1)

    valid = (batch["inverse_z"] > 0).flatten(1)
    cells = _bce(marks.mask[:, 0], batch["mask"].flatten(1))
    cells = cells + _bce(marks.on_fruit[:, 0], batch["on_fruit"].flatten(1)) * valid

    rays = (truth_m[..., :2] / truth_m[..., 2:]).transpose(1, 2)
    places = ((rays - batch["window"][:, :2, None]) / batch["window"][:, 2:4, None])[..., None]
    heat = (-(grid - places.clamp(-15, 15)).square().sum(dim=1) / 5).softmax(dim=2)
    misses = ((marks.votes - places).abs().sum(dim=1) / 1.5).log1p()
    votes = (heat * (misses - 0.5 * marks.heat.log_softmax(dim=2))).sum(dim=2)

    # Where the sensor saw nothing of the fruit, the only right answer is a refusal.
    measurable = batch["on_fruit"].sum(dim=(1, 2)) >= 2
    errors_m = (rows[:, :9].view(-1, 3, 3) - truth_m).norm(dim=2)
    gap_m = gap_to_body_m(rows[:, e.POSITION], body)
    outside = (3 if cautious else 1) * ((gap_m + 0.002).relu() / 0.003).log1p()
    metric = ((errors_m / 0.003).log1p() * importance).sum(dim=1) + outside

    off = gap_m.detach() > OFF_FRUIT_M
    accepted = 1 - rows[:, e.OFF_FRUIT].detach().sigmoid()
    shortfall = (errors_m[:, 0].detach() + 1e-4).log() - rows[:, e.UNCERTAINTY]
    sizes = (rows[:, e.DIAMETER] - diameter_m.log()).abs() + (
        rows[:, e.LENGTH] - length_m.log()
    ).abs()
    verdict = (
        (4 if cautious else 2) * _bce(rows[:, e.OFF_FRUIT], off)
        + 2 * torch.maximum(COVERAGE * shortfall, (COVERAGE - 1) * shortfall) * accepted**4
        + sizes * ~off
        + _bce(rows[:, e.HIDDEN], hidden)
        + _bce(rows[:, e.TOO_CLOSE], too_close)
        + 0.4 * _bce(rows[:, e.STALK_END_SEEN], stalk_seen)
        + 0.3 * _bce(rows[:, e.TIP_SEEN], tip_seen)
        + 0.4 * _bce(rows[:, e.STALK_END_OFF], errors_m[:, 1].detach() > PICK_TOLERANCE_M)
    )
    return (
        8 * cells.mean() + ((votes * importance).sum(dim=1) + metric * measurable + verdict).mean()
    )


def _bce(logits: Tensor, target: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
