"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Engine = Annotated[
    Path | None, Option(metavar="DIR", help="An engine's folder. Default: the one last built.")
]
Camera = Annotated[str | None, Option(metavar="NAME", help="d455, d435, d405 or sim.")]
SourcePath = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="A photo, a folder of photos, a video, an RGB-D or stereo folder, or a recording.",
    ),
]
Serial = Annotated[str | None, Option(metavar="N", help="The camera's serial number.")]
Confidence = Annotated[float | None, Option(help="The lowest score to report. Default: 0.25.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
