import logging
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from chili_edge.cli import options
from chili_edge.cli.tables import print_table
from chili_edge.errors import ChiliEdgeError

log = logging.getLogger(__name__)

Preset = Literal["default", "high_accuracy", "high_density", "medium_density"]


def _chosen_source(camera: str | None, source: Path | None) -> str | Path:
    from chili_edge.sources.opening import CAMERAS

    if camera is not None and source is not None:
        raise ChiliEdgeError("Give --camera or --source, not both.")
    if source is not None:
        return source
    if camera is None:
        raise ChiliEdgeError("Give --camera or --source. To try it without a camera: --camera sim.")
    if camera.lower() not in CAMERAS:
        raise ChiliEdgeError(f"--camera takes one of {', '.join(CAMERAS)}, not '{camera}'.")
    return camera


def run(
    camera: options.Camera = None,
    source: options.SourcePath = None,
    serial: options.Serial = None,
    engine: options.Engine = None,
    frames: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    confidence: options.Confidence = None,
    method: Annotated[
        Literal["fruit", "centre-pixel"] | None,
        Option(help="centre-pixel is the usual method, for comparison."),
    ] = None,
    color_size: Annotated[str | None, Option(metavar="WxH", help="Default: 1280x720.")] = None,
    depth_size: Annotated[str | None, Option(metavar="WxH", help="Default: 848x480.")] = None,
    fps: Annotated[int | None, Option(help="Default: 30.")] = None,
    exposure_us: Annotated[float | None, Option(help="Fix the colour exposure.")] = None,
    depth_exposure_us: Annotated[float | None, Option(help="Fix the infrared exposure.")] = None,
    white_balance_k: Annotated[float | None, Option(help="Fix the white balance.")] = None,
    projector_mw: Annotated[
        float | None, Option(help="The projector's power; 0 turns it off.")
    ] = None,
    depth_preset: Preset | None = None,
    seed: Annotated[int | None, Option(help="Of the simulated camera.")] = None,
) -> None:
    """Print one JSON line of targets for each frame."""
    from chili_edge import Pipeline, open_source
    from chili_edge.frame import UNREADABLE
    from chili_edge.outputs.json_lines import print_json
    from chili_edge.settings import Settings, overridden

    where = _chosen_source(camera, source)
    settings = Settings()
    settings = overridden(
        settings,
        camera=overridden(
            settings.camera,
            serial=serial,
            color_size=color_size,
            depth_size=depth_size,
            fps=fps,
            exposure_us=exposure_us,
            depth_exposure_us=depth_exposure_us,
            white_balance_k=white_balance_k,
            projector_mw=projector_mw,
            depth_preset=depth_preset,
            seed=seed,
        ),
        detection=overridden(settings.detection, confidence=confidence),
        localization=overridden(settings.localization, method=method),
    )
    unreadable = 0
    with open_source(where, settings.camera) as stream, Pipeline(engine, settings) as pipeline:
        for frame in islice(stream, frames):
            print_json(pipeline.process(frame))
            unreadable += frame.status == UNREADABLE
    if unreadable:
        log.error("%d of the frames could not be read.", unreadable)
        raise Exit(1)


def benchmark(
    camera: options.Camera = None,
    source: options.SourcePath = None,
    serial: options.Serial = None,
    engine: options.Engine = None,
    frames: Annotated[int, Option(min=1, help="Frames to time, after the warm-up.")] = 200,
    json: options.Json = False,
) -> None:
    """Report ms/frame for each stage and end to end. The default source is the simulated camera."""
    from msgspec.structs import astuple

    from chili_edge import Pipeline, open_source
    from chili_edge.benchmark import END_TO_END, run_benchmark
    from chili_edge.outputs.json_lines import print_json

    where = _chosen_source(camera or (None if source else "sim"), source)
    with Pipeline(engine) as pipeline:
        report = run_benchmark(
            pipeline, lambda: open_source(where, serial=serial), str(where), frames
        )
    if json:
        print_json(report)
        return
    print(f"Engine    {report.engine}\nHardware  {report.hardware}")
    print(
        f"Source    {report.source}, {report.frames} frames, {report.targets_per_frame} "
        "targets a frame\n"
    )
    timings = report.stages | {END_TO_END: report.end_to_end}
    rows = [(stage, *(f"{ms:.2f}" for ms in astuple(timing))) for stage, timing in timings.items()]
    print_table(("ms/frame", "median", "p95", "p99"), rows)
    print(f"\n{report.fps} FPS, peak memory {report.peak_memory_mb:.0f} MB")
