"""The locator: a small U-Net that marks the fruit in a crop, and the geometry that follows it.

The network never invents a distance. It chooses which measured cells belong to the fruit, and adds
a bounded offset from that surface to the centre and the two ends.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from chili_edge.localization.crops import CELLS

COARSE = CELLS // 2
POINTS = 3  # the position, the stalk end and the tip


class Marks(NamedTuple):
    """The inner results that training supervises."""

    mask: Tensor  # logits for each cell
    on_fruit: Tensor
    heat: Tensor  # N x points x coarse cells, logits
    votes: Tensor  # N x 2 x points x coarse cells: where each cell puts each point, in cells


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


def _doubled(image: Tensor) -> Tensor:
    return functional.interpolate(image, scale_factor=2.0)


class Locator(nn.Module):
    offsets: Tensor
    grid: Tensor
    opponents: Tensor
    depth_reach_m: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.down16 = nn.Sequential(_conv(8, 24, 2, 2), _conv(24, 16))
        self.down8 = nn.Sequential(_conv(16, 32, 3, 2), _conv(32, 32))
        self.down4 = nn.Sequential(_conv(32, 48, 3, 2), _conv(48, 48))
        self.whole = nn.Sequential(_dense(48 * 16 + 4, 96), _dense(96, 96))
        self.spread = nn.Linear(96, 48 * 16, bias=False)
        self.up4 = _conv(48, 32)
        self.up8 = nn.Sequential(_conv(32, 32), _conv(32, 16, 1))
        self.up16 = _conv(16, 24)
        self.cell_head = nn.Conv2d(24, 8, 1)
        self.point_head = nn.Conv2d(24, 5 * POINTS, 1)
        self.judge = nn.Sequential(_dense(96 + 24 * POINTS + 4 + 11, 96), nn.Linear(96, 9))
        with torch.no_grad():
            self.point_head.weight *= 0.1
        offsets = torch.arange(CELLS) - (CELLS - 1) / 2
        coarse = offsets.view(COARSE, 2).mean(dim=1)
        constants = {
            "offsets": offsets,
            "grid": torch.stack([coarse.repeat(COARSE), coarse.repeat_interleave(COARSE)])[:, None],
            "opponents": torch.tensor([[0.5, 0.9, 0.6], [0, -2, 2], [2, -2, 0]])[..., None, None],
            "depth_reach_m": torch.tensor([0.014, 0.04, 0.04])[:, None],
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, color: Tensor, inverse_z: Tensor, window: Tensor) -> Tensor:
        return self.estimate(color, inverse_z, window)[0]

    def estimate(self, color: Tensor, inverse_z: Tensor, window: Tensor) -> tuple[Tensor, Marks]:
        """Rows as in `localization.estimates`, from what `localization.crops` cuts."""
        centre, cell, box_half = window.split(2, dim=1)
        inverse_z = inverse_z[:, None]
        valid = (inverse_z * 1000).clamp(max=1)
        features, typical = self._features(color, inverse_z, valid, box_half / cell)
        scale = torch.cat([(cell * 300).log(), (typical.flatten(1) * 0.6).log(), centre[:, :1]], 1)

        fine = self.down16(features)
        middle = self.down8(fine)
        coarse = self.down4(middle)
        whole = self.whole(torch.cat([coarse.flatten(1), scale], dim=1))
        coarse = self.up4(coarse + self.spread(whole).view(-1, 48, 4, 4))
        fine = self.up16(fine + _doubled(self.up8(middle + _doubled(coarse))))
        cells, points = self.cell_head(fine), self.point_head(fine)
        mask, on_fruit = functional.pixel_shuffle(cells, 2).flatten(2).split(1, dim=1)
        heat, attention, behind, steps = points.flatten(2).split([POINTS] * 3 + [2 * POINTS], dim=1)
        votes = self.grid + 4 * steps.view(-1, 2, POINTS, COARSE**2)

        # Only votes near the strongest one count: the mean of two candidates is on neither.
        peak = (heat * 50).softmax(dim=2)
        from_peak = self.grid - (peak[:, None] * self.grid).sum(dim=3, keepdim=True).detach()
        weight = heat.softmax(dim=2) * (-from_peak.square().sum(dim=1) / 50).exp()
        mass = weight.sum(dim=2, keepdim=True) + 1e-9
        weight = weight / mass
        places = (weight[:, None] * votes).sum(dim=3)
        rays = centre[..., None] + cell[..., None] * places

        z_m = 1 / inverse_z.flatten(2).clamp(min=0.05)
        trusted = on_fruit.sigmoid() * valid.flatten(2)
        attention = _doubled((4 * (attention / 4).tanh()).exp().view(-1, POINTS, COARSE, COARSE))
        depth_weight = trusted * attention.flatten(2)
        # Likewise for depth: the mean of a leaf and a fruit is in the air between them.
        first = depth_weight[:, :1]
        anchor_m = (z_m * (first >= first.amax(dim=2, keepdim=True))).amax(dim=2, keepdim=True)
        relief_m = z_m - anchor_m
        near = (-(relief_m / self.depth_reach_m).square().clamp(max=30)).exp()
        weights = torch.cat([depth_weight * near, trusted.square() * near[:, 1:2]], dim=1)
        surface_m, lean_m, total = self._fit_surface(weights, relief_m, places.detach())
        surface_m = surface_m + anchor_m[..., 0]
        # One bound for all points: OpenVINO gets a sum wrong if a scale for each point follows it.
        behind_m = 0.06 * ((weight * behind).sum(dim=2) / 6).tanh()
        point_z_m = surface_m + lean_m + behind_m
        points_m = torch.cat([rays * point_z_m[:, None], point_z_m[:, None]], dim=1).transpose(1, 2)

        seen = mask.sigmoid()
        agreeing = trusted * near[:, :1]
        counts = torch.cat([agreeing, trusted, seen, seen * valid.flatten(2)], dim=1).sum(dim=2)
        span_m = (points_m[:, 1] - points_m[:, 2]).norm(dim=1, keepdim=True)
        evidence = torch.cat(
            [
                counts + 0.1,
                mass[..., 0] + 0.01,
                total[:, :2] + 0.01,
                surface_m[:, :1],
                span_m + 0.005,
            ],
            1,
        )
        pooled = (weight.detach() @ fine.flatten(2).transpose(1, 2)).flatten(1)
        verdict = self.judge(torch.cat([whole, pooled, scale, evidence.detach().log()], dim=1))
        # Sizes are judged in cells, and become metres at the measured distance.
        log_cell_m = (cell.log().mean(dim=1, keepdim=True) + surface_m[:, :1].log()).detach()
        units = torch.cat([log_cell_m + 2, (span_m.detach() + 0.005).log(), log_cell_m * 0 - 4], 1)
        row = [
            points_m.flatten(1),
            surface_m[:, :1],
            counts[:, :1],
            verdict[:, :3] + units,
            verdict[:, 3:],
        ]
        return torch.cat(row, dim=1), Marks(mask, on_fruit, heat, votes)

    def _fit_surface(
        self, weights: Tensor, relief_m: Tensor, places: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each point: the mean depth under its weights, how much further the pod's lean takes
        it from there, and the sum of its weights. The last row of weights is for the lean."""
        axis = places[..., 2:] - places[..., 1:2]
        axis = axis / (axis.norm(dim=1, keepdim=True) + 1)
        along = (
            axis[:, :1, None] * self.offsets + axis[:, 1:, None] * self.offsets[:, None]
        ).flatten(2)
        terms = torch.cat([relief_m, along, along * relief_m, along * along], dim=1)
        total = weights.sum(dim=2, keepdim=True)
        means = weights @ terms.transpose(1, 2) / (total + 1e-6)
        z, t, tz, tt = means[:, POINTS:].unbind(dim=2)
        slope = (tz - t * z) / (tt - t * t + 3)  # shrunk where little of the pod is measured
        lean_m = slope * ((axis * places).sum(dim=1) - means[:, :POINTS, 1])
        return means[:, :POINTS, 0], lean_m, total[:, :POINTS, 0]

    def _features(
        self, color: Tensor, inverse_z: Tensor, valid: Tensor, box_half_cells: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Inputs that do not change with exposure or distance, and the box's typical 1 / z."""
        inside = (box_half_cells[..., None] + 0.5 - self.offsets.abs()).clamp(0, 1)
        box = inside[:, :1, None, :] * inside[:, 1:, :, None]
        tone = (color.permute(0, 3, 1, 2).float() + 4).sqrt()
        tone = tone * (2 / tone.mean(dim=(1, 2, 3), keepdim=True)) - 2
        # Weighting by nearness keeps the far background from setting the reference.
        weight = box * inverse_z.clamp(max=3).square()
        sums = [w.sum(dim=(2, 3), keepdim=True) + 1e-3 for w in (weight * inverse_z, weight)]
        typical = sums[0] / sums[1]
        nearer = (inverse_z / typical - 1) * valid
        coarse, fine = (5 * nearer).tanh(), (25 * nearer).tanh()
        relief = (10 * (coarse - functional.avg_pool2d(coarse, 3, 1, 1))).tanh() * valid
        features = [functional.conv2d(tone, self.opponents), coarse, fine, relief, valid, box]
        return torch.cat(features, dim=1).contiguous(memory_format=torch.channels_last), typical
