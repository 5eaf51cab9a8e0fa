"""Runs the locator network on the CPU back end."""

import threading
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

_lock = threading.Lock()


@cache
def _request() -> Any:
    from chili_edge.cpu import compile_onnx

    return compile_onnx((files(__package__) / "locator.onnx").read_bytes()).create_infer_request()


def estimate(color: np.ndarray, inverse_z: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """One row for each crop, laid out as `estimates` says."""
    with _lock:
        outputs = _request().infer(
            [color, inverse_z, windows], share_inputs=True, share_outputs=True
        )
        return np.array(outputs[0], np.float64)
