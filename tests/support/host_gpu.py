"""Stands in for pycuda and the driver's graph calls, running the real kernels on the host.

It enforces the rules that a driver would: a current context, work that happens only when the
stream is waited for, and no waiting or allocating during a capture.
"""

import ctypes
import subprocess
import threading
from types import SimpleNamespace

import numpy as np

from chili_edge.detection.cuda import kernel_source

SUCCESS = 0


def compile_shim(folder, *flags):
    (folder / "kernels.cu").write_text(kernel_source())
    source = __file__.replace("host_gpu.py", "host_shim.cpp")
    command = [
        "g++",
        "-std=c++20",
        "-O2",
        "-g",
        "-shared",
        "-fPIC",
        "-pthread",
        "-Wall",
        "-Werror",
        *flags,
    ]
    subprocess.run(
        [*command, f'-DKERNELS="{folder}/kernels.cu"', source, "-o", folder / "shim.so"], check=True
    )
    return folder / "shim.so"


def view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class HostCuda:
    class Error(Exception):
        pass

    def __init__(self, library):
        self._library = ctypes.CDLL(str(library))
        self.depth = {}  # of each thread's context stack
        self.queued, self.captured = [], None
        self.waits = self.captures = self.live_graphs = self.freed_without_context = 0
        self.fail_next_wait = False
        self.Context = SimpleNamespace(pop=lambda: self._push(-1))
        self.driver = SimpleNamespace(
            CUstream=int,
            CUstreamCaptureMode=SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1),
            cuStreamBeginCapture=self._begin,
            cuStreamEndCapture=self._end,
            cuGraphInstantiate=self._instantiate,
            cuGraphDestroy=lambda graph: (SUCCESS,),
            cuGraphExecDestroy=self._destroy,
            cuGraphLaunch=self._launch_graph,
        )

    def init(self):
        pass

    def Device(self, number):
        context = SimpleNamespace(push=lambda: self._push(1))
        return SimpleNamespace(
            name=lambda: "Orin",
            compute_capability=lambda: (8, 7),
            retain_primary_context=lambda: context,
        )

    def Stream(self):
        self._check_idle()
        return SimpleNamespace(handle=7, synchronize=self._wait)

    def module_from_buffer(self, cubin):
        return SimpleNamespace(get_function=lambda name: lambda *a, **k: self._launch(name, a, **k))

    def mem_alloc(self, size):
        self._check_idle()
        return _Allocation(self, size)

    def to_device(self, array):
        allocation = self.mem_alloc(array.nbytes)
        allocation.bytes[:] = array.view(np.uint8).ravel()
        return allocation

    def from_device(self, allocation, shape, dtype):
        self._check_idle()
        return allocation.bytes.view(dtype).reshape(shape).copy()

    def pagelocked_empty(self, shape, dtype):
        self._check_idle()
        return np.full(shape, 77, dtype)

    pagelocked_zeros = pagelocked_empty

    def memset_d32_async(self, allocation, value, count, stream):
        self.enqueue(lambda: allocation.bytes.view(np.uint32)[:count].fill(value))

    def memcpy_htod_async(self, allocation, array, stream):
        self.enqueue(lambda: np.copyto(allocation.bytes[: array.nbytes], array))

    def memcpy_dtoh_async(self, array, allocation, stream):
        self.enqueue(
            lambda: np.copyto(array.view(np.uint8).ravel(), allocation.bytes[: array.nbytes])
        )

    def enqueue(self, work):
        self._check_context()
        (self.queued if self.captured is None else self.captured).append(work)

    def has_context(self):
        return self.depth.get(threading.get_ident(), 0) > 0

    def _launch(self, name, arguments, block, grid, stream):
        values = [
            np.array(int(a), np.uintp) if isinstance(a, _Allocation) else np.array(a)
            for a in arguments
        ]

        def work():
            pointers = (ctypes.c_void_p * len(values))(*(v.ctypes.data for v in values))
            sizes = (ctypes.c_int * len(values))(*(v.nbytes for v in values))
            assert (
                self._library.launch(name.encode(), grid[0], block[0], pointers, sizes, len(values))
                == 0
            )

        self.enqueue(work)

    def _push(self, step):
        self.depth[threading.get_ident()] = self.depth.get(threading.get_ident(), 0) + step

    def _check_context(self):
        if not self.has_context():
            raise self.Error("invalid device context")

    def _check_idle(self):
        self._check_context()
        if self.captured is not None:
            raise self.Error("operation not permitted when stream is capturing")

    def _wait(self):
        self._check_idle()
        if self.fail_next_wait:
            raise self.Error("an illegal memory access was encountered")
        self.waits += 1
        while self.queued:
            self.queued.pop(0)()

    def _begin(self, stream, mode):
        self._check_idle()
        self.captured = []
        self.captures += 1
        return (SUCCESS,)

    def _end(self, stream):
        graph, self.captured = self.captured, None
        return SUCCESS, graph

    def _instantiate(self, graph, flags):
        self.live_graphs += 1
        return SUCCESS, graph

    def _destroy(self, graph):
        self.live_graphs -= 1
        graph.clear()

    def _launch_graph(self, graph, stream):
        self._check_idle()
        self.queued += graph
        return (SUCCESS,)


class _Allocation:
    def __init__(self, cuda, size):
        self._cuda, self.bytes = cuda, np.full(size, 0xAB, np.uint8)

    def __int__(self):
        return self.bytes.ctypes.data

    def __del__(self):
        self._cuda.freed_without_context += not self._cuda.has_context()
