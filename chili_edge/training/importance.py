"""Ranks channels by how much the loss leans on them, for the time that they take.

This is Fisher pruning (Theis, 2018). Unlike the batch norms' scales it needs no sparse training,
and it can be compared between layers.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import torch
import torch_pruning
from torch import Tensor, nn

from chili_edge.training.batches import network_input
from chili_edge.training.loss import detection_loss
from chili_edge.training.models.blocks import ConvUnit
from chili_edge.training.models.network import Network, rows_from_maps

_WIDTH_STEP = 16  # what INT8 tensor cores and a CPU's widest registers want
_DEPTHWISE_SLOWNESS = 4  # for each multiply-add, beside a dense convolution


class LossPerCost:
    """Measured on `batches`. Both dictionaries go by the name of a convolution."""

    def __init__(
        self, network: Network, batches: Iterable[tuple[Tensor, Tensor]], device: torch.device
    ) -> None:
        self._effects: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        self._cells: dict[str, int] = defaultdict(int)
        network = copy.deepcopy(network).to(device).train().requires_grad_()
        head = network.blueprint.head
        for name, unit in network.named_modules():
            if isinstance(unit, ConvUnit):
                unit.register_forward_hook(partial(self._watch, f"{name}.conv"))
        for images, labels in batches:
            rows = rows_from_maps(network(network_input(images.to(device))), head.fields)
            priors = torch.from_numpy(head.priors((images.shape[2], images.shape[1]))).to(device)
            detection_loss(rows, labels.to(device), priors, head, alpha=1).backward()

    def _watch(self, name: str, unit: nn.Module, inputs: object, output: Tensor) -> None:
        values = output.detach()

        def note(gradient: Tensor) -> None:
            change = (values * gradient).sum(dim=(2, 3))  # of each image's loss, without a channel
            self._effects[name] = self._effects[name] + change.square().sum(dim=0).cpu()

        self._cells[name] = output[0, 0].numel()
        output.register_hook(note)

    def __call__(self, network: Network, group: torch_pruning.Group) -> Tensor:
        names = {module: name for name, module in network.named_modules()}
        effects, cost = torch.zeros(len(group[0].idxs)), 1e-9
        for item in group:
            layer = item.dep.target.module
            if not isinstance(layer, nn.Conv2d):
                continue
            name, weight = names[layer], layer.weight
            is_output = item.dep.handler != torch_pruning.prune_conv_in_channels
            if is_output and name in self._effects:
                effects.index_add_(0, torch.tensor(item.root_idxs), self._effects[name][item.idxs])
            slowness = _DEPTHWISE_SLOWNESS if layer.groups > 1 else 1
            cost += slowness * self._cells[name] * weight.numel() / weight.shape[not is_output]
        # Channels go in whole steps, so each is ranked as the mean of its step.
        for step in effects.argsort(descending=True).split(_WIDTH_STEP):
            effects[step] = effects[step].mean()
        return effects / cost
