"""Describes a network's raw output, which is all that the runtime knows of its architecture."""

import msgspec
import numpy as np

INPUT_NAME = "image"  # uint8, 1 x height x width x 3, BGR
OUTPUT_NAME = "raw"  # float32 logits, rows x fields


class Head(msgspec.Struct, frozen=True):
    """Rows run over levels, then y, then x, then anchors. A row is one of two forms:

    with anchors   x, y, width, height, objectness, classes
    without        distances to the left, top, right and bottom in `bins` bins each, then classes
    """

    names: tuple[str, ...]
    strides: tuple[int, ...]
    anchors_px: tuple[tuple[tuple[float, float], ...], ...] = ()  # per level
    bins: int = 1
    objectness_only: bool = False  # single-class YOLOv7 leaves its class output untrained

    @property
    def first_class_field(self) -> int:
        return 5 if self.anchors_px else 4 * self.bins

    @property
    def fields(self) -> int:
        return self.first_class_field + len(self.names)

    def priors(self, size: tuple[int, int]) -> np.ndarray:
        """For each row: its cell's centre x and y, its stride, its anchor's width and height."""
        levels = []
        for level, stride in enumerate(self.strides):
            anchors = self.anchors_px[level] if self.anchors_px else ((0, 0),)
            rows = np.empty((size[1] // stride, size[0] // stride, len(anchors), 5), np.float32)
            y, x = (np.indices(rows.shape[:3])[:2] + 0.5) * stride
            rows[..., 0], rows[..., 1], rows[..., 2], rows[..., 3:] = x, y, stride, anchors
            levels.append(rows.reshape(-1, 5))
        return np.concatenate(levels)
