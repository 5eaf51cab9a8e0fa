"""`chili-edge compress`. Each stage trains in a folder of its own, so each one resumes."""

import copy
import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from chili_edge.errors import ChiliEdgeError
from chili_edge.training.checkpoint import save_checkpoint
from chili_edge.training.devices import join_workers
from chili_edge.training.importing.convert import load_trainable
from chili_edge.training.models.network import Network
from chili_edge.training.pruning import count_flops, pruned
from chili_edge.training.quantization import start_rounding, stop_rounding
from chili_edge.training.train import read_lessons
from chili_edge.training.trainer import MODEL_FILE, Schedule, fit
from chili_edge.training.validation import validate

log = logging.getLogger(__name__)

METHODS = ("relu", "gnpd", "yolo-chili")
PAPERS_SPARSITY = 0.005


@dataclass(frozen=True)
class Plan:
    methods: Collection[str] = ("relu", "gnpd")
    prune: float = 0.3  # the share of the FLOPs to remove
    rounds: int = 3
    sparsity: float = PAPERS_SPARSITY
    teacher: Path | None = None  # by default, the model as it came


def compress(model: Path, data: Path, plan: Plan, schedule: Schedule, output: Path) -> Path:
    if unknown := set(plan.methods) - set(METHODS):
        raise ChiliEdgeError(f"--method takes {', '.join(METHODS)}, not {sorted(unknown)}.")
    if (output / MODEL_FILE).exists():
        raise ChiliEdgeError(f"{output} already holds a model. Give --output a new folder.")
    original, lessons = load_trainable(model), read_lessons(data)
    teacher = load_trainable(plan.teacher) if plan.teacher else original
    head = original.blueprint.head
    lessons = replace(lessons, training=lessons.training.numbered_as(head.names))
    if teacher.blueprint.head != head:
        raise ChiliEdgeError(
            "The teacher's classes or anchors differ from the model's. Train both on one data set."
        )

    network = copy.deepcopy(original)
    network.input_ranges = {}
    with join_workers() as worker:

        def stage(
            name: str, start: Network, share: float, taught: bool = False, sparsity: float = 0
        ) -> Network:
            log.info("Stage: %s", name)
            part = msgspec.structs.replace(
                schedule, epochs=max(1, round(share * schedule.epochs)), sparsity=sparsity
            )
            return fit(start, lessons, part, output / name, worker, teacher if taught else None)

        if "relu" in plan.methods:
            network.use_relu()
        if {"gnpd", "yolo-chili"} & set(plan.methods):
            flops = count_flops(network)
            network = stage("sparse", network, 0.25, sparsity=plan.sparsity)
            for number in range(1, plan.rounds + 1):
                network = pruned(network, flops * (1 - plan.prune) ** (number / plan.rounds))
                network = stage(f"pruned-{number}", network, 0.25 / plan.rounds)
        if {"relu", "gnpd"} & set(plan.methods):
            network = stage("distilled", network, 0.5, taught=True)
        if "yolo-chili" in plan.methods:
            start_rounding(network)
            network = stage("quantized", network, 0.5)
            stop_rounding(network)
        if worker.leads:
            save_checkpoint(network, output / MODEL_FILE)
            for name, each in (("Before", original), ("After", network)):
                ap50 = validate(each, lessons.validation, schedule.size).ap50
                log.info(
                    "%s: %.2f GFLOPs at 640x640, val AP50 %.1f", name, count_flops(each) / 1e9, ap50
                )
    return output / MODEL_FILE
