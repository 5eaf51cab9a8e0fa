"""`chili_edge.Pipeline`: frames in, targets out."""

import os
import time
from pathlib import Path

from msgspec.structs import asdict

from chili_edge.detection.engine import open_detector
from chili_edge.frame import Frame
from chili_edge.localization.locate import locate
from chili_edge.results import Result, Target
from chili_edge.settings import Settings, overridden


class Pipeline:
    """Close it, best by `with`. Without `engine`, it takes the one last built into ./engines."""

    def __init__(
        self,
        engine: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        *,
        confidence: float | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        self._detection = overridden(settings.detection, confidence=confidence)
        self._detector, self.engine = open_detector(Path(engine) if engine else None)
        self.stage_s: dict[str, float] = {}  # of the last frame that had pixels

    def process(self, frame: Frame) -> Result:
        targets = self._find(frame)
        return Result(
            frame=frame.index,
            name=frame.name,
            status=frame.status,
            timestamp=frame.timestamp,
            latency_ms=round(1000 * (time.perf_counter() - frame.captured_at_s), 2),
            frame_id="camera",
            targets=tuple(targets),
        )

    def _find(self, frame: Frame) -> list[Target]:
        if frame.color is None:
            return []
        boxes_px, scores, classes = self._detector.detect(frame.color, self._detection)
        detected_s = time.perf_counter()
        names = self._detector.head.names
        rows = zip(
            classes.tolist(),
            scores.astype(float).round(4).tolist(),
            boxes_px.round(1).tolist(),
            locate(frame, boxes_px, self.settings.localization),
            strict=True,
        )
        targets = [
            Target(names[c], score, tuple(box), **asdict(place)) for c, score, box, place in rows
        ]
        self.stage_s = self._detector.stage_s | {"locate": time.perf_counter() - detected_s}
        return targets

    def close(self) -> None:
        self._detector.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
