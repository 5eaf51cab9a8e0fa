"""Where training runs: one CPU or GPU, or several processes under torchrun."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import distributed


@dataclass(frozen=True)
class Worker:
    device: torch.device
    rank: int
    count: int

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()

    def mixed_precision(self) -> torch.autocast:
        """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)


@contextmanager
def join_workers() -> Iterator[Worker]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    with ExitStack() as stack:
        torch.set_flush_denormal(True)  # decayed weights would otherwise slow a CPU many times over
        stack.callback(torch.set_flush_denormal, False)  # it changes the caller's arithmetic too
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield Worker(device, 0, 1)
            return
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        stack.callback(distributed.destroy_process_group)
        yield Worker(device, distributed.get_rank(), distributed.get_world_size())
