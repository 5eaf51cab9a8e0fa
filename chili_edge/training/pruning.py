"""Removes channels from a network, and from every layer that reads them."""

import copy
import warnings
from collections.abc import Callable
from functools import partial

import torch
import torch_pruning
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from chili_edge.training.models.chili_modules import (
    AdaptiveFusion,
    ThreeChannelAttention,
    WeightedConcat,
)
from chili_edge.training.models.network import Network

_WIDTH_STEP = 8  # what FP16 tensor cores and a CPU's vector registers want
_RATIO_STEP = 0.01

Importance = Callable[[Network, torch_pruning.Group], Tensor]


def by_norm_scales(network: Network, group: torch_pruning.Group) -> Tensor:
    return torch_pruning.importance.BNScaleImportance()(group)


def count_flops(network: Network, side_px: int = 640) -> int:
    with FlopCounterMode(display=False) as counter:
        copy.deepcopy(network).to("meta").eval()(torch.empty(1, 3, side_px, side_px, device="meta"))
    return counter.get_total_flops()


def pruned(network: Network, flops: float, importance: Importance = by_norm_scales) -> Network:
    """A copy without its least important channels, that takes at most `flops` if it can."""
    low, high, best = 0.0, 0.9, None
    while high - low > _RATIO_STEP:
        ratio = (low + high) / 2
        candidate = _without_channels(network, ratio, importance)
        if count_flops(candidate) <= flops:
            high, best = ratio, candidate
        else:
            low = ratio
    return best or candidate


def _without_channels(network: Network, ratio: float, importance: Importance) -> Network:
    network = copy.deepcopy(network).cpu().eval().requires_grad_()
    fixed: list[nn.Module] = [*network.heads]
    for module in network.modules():
        if isinstance(module, AdaptiveFusion):
            fixed.append(module.mixer)
        elif isinstance(module, ThreeChannelAttention):
            fixed.append(module.spatial)
        elif isinstance(module, WeightedConcat):
            module.importance.requires_grad_(False)  # no channels to trace
    warnings.filterwarnings("ignore", "Unwrapped parameters", UserWarning)
    torch_pruning.pruner.BasePruner(
        network,
        torch.zeros(1, 3, 64, 64),
        importance=partial(importance, network),
        pruning_ratio=ratio,
        max_pruning_ratio=0.8,
        global_pruning=True,
        round_to=_WIDTH_STEP,
        ignored_layers=fixed,
    ).step()
    return network.requires_grad_()
