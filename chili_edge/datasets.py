"""Reads labelled photos in the YOLO layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
import yaml

from chili_edge.errors import ChiliEdgeError
from chili_edge.images import list_images

_SPLIT_ALIASES = dict.fromkeys(("val", "valid", "validation"), ("val", "valid", "validation"))


@dataclass(frozen=True)
class Sample:
    image_path: Path
    classes: np.ndarray
    boxes_unit: np.ndarray  # N x 4 corners, as shares of the upright image's width and height

    def boxes_px(self, image: np.ndarray) -> np.ndarray:
        return self.boxes_unit * np.tile(image.shape[1::-1], 2)


@dataclass(frozen=True)
class Dataset:
    names: tuple[str, ...]  # empty if the data set does not name its classes
    samples: list[Sample]


def read_dataset(location: Path, split: str) -> Dataset:
    """`location` is a data.yaml or the folder that holds it."""
    if not location.exists():
        raise ChiliEdgeError(f"The data set {location} does not exist.")
    root = location if location.is_dir() else location.parent
    described_in = (
        next(iter(sorted(root.glob("data*.y*ml"))), None) if location.is_dir() else location
    )
    description = _read_yaml(described_in) if described_in else {}
    names = description.get("names") or ()
    names = tuple(
        map(str, [names[key] for key in sorted(names)] if isinstance(names, dict) else names)
    )

    images = _split_images(root, description, split)
    labels = [_label_path(image) for image in images]
    if not any(path.exists() for path in labels):
        raise ChiliEdgeError(
            f"The {split} split of {location} has no labels; expected {labels[0]}."
        )
    pairs = zip(images, labels, strict=True)
    return Dataset(names, [_read_yolo(image, label, len(names)) for image, label in pairs])


def _read_yaml(path: Path) -> dict:
    try:
        description = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ChiliEdgeError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(description, dict):
        raise ChiliEdgeError(
            f"{path} does not describe a data set: it needs `names` and the splits."
        )
    return description


def _split_images(root: Path, description: dict, split: str) -> list[Path]:
    aliases = [
        form for name in (split, *_SPLIT_ALIASES.get(split, ())) for form in (name, name.title())
    ]
    stated = next((description[name] for name in aliases if description.get(name)), None)
    if stated:
        base = root / str(description.get("path") or "")
        entries = stated if isinstance(stated, list) else [stated]
        images = [image for entry in entries for image in _images_at(root, base, str(entry))]
    else:
        folders = [root / f for name in aliases for f in (f"images/{name}", f"{name}/images", name)]
        images = next((list_images(f, recursive=True) for f in folders if f.is_dir()), [])
    if not images:
        raise ChiliEdgeError(
            f"{root} has no images for the split '{split}'. Choose one with --split."
        )
    return images


def _images_at(root: Path, base: Path, entry: str) -> list[Path]:
    path = _resolve(root, base, entry)
    if path.is_dir():
        return list_images(path, recursive=True)
    return [_resolve(root, path.parent, line) for _, line in _lines(path)]


def _resolve(root: Path, base: Path, entry: str) -> Path:
    """Exported data sets keep paths from where they were made; the end of such a path still
    holds."""
    parts = PureWindowsPath(entry).parts
    for path in (base / entry, *(root.joinpath(*parts[skip:]) for skip in range(len(parts)))):
        if path.exists():
            return path
    raise ChiliEdgeError(f"The data set in {root} names {entry}, which does not exist.")


def _label_path(image: Path) -> Path:
    head, found, tail = image.absolute().as_posix().rpartition("/images/")
    mirrored = Path(f"{head}/labels/{tail}").with_suffix(".txt")
    beside = image.with_suffix(".txt")
    return mirrored if found and not beside.exists() else beside


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    text = path.read_text("utf-8-sig", errors="replace")
    return ((n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip())


def _read_yolo(image: Path, label: Path, class_count: int) -> Sample:
    rows = []
    for number, line in _lines(label) if label.exists() else ():
        try:
            rows.append(_parse_yolo_line(line, class_count))
        except ValueError as error:
            raise ChiliEdgeError(f"{label}, line {number}: {error}.") from error
    table = np.reshape(rows, (-1, 5))
    return Sample(image, table[:, 0].astype(int), table[:, 1:])


def _parse_yolo_line(line: str, class_count: int) -> list[float]:
    label, *numbers = map(float, line.split())
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError("expected `class x y width height`, or a class and a polygon")
    if not label.is_integer() or label < 0 or 0 < class_count <= label:
        raise ValueError(f"class {label:g} is not one of the data set's {class_count} classes")
    points = np.reshape(numbers, (-1, 2))
    if not ((points >= -0.01) & (points <= 1.01)).all():
        raise ValueError("coordinates must lie between 0 and 1, as shares of the image's size")
    if len(points) == 2:
        points = points[0] + points[1] * [[-0.5], [0.5]]
    return [label, *points.min(axis=0).clip(0, 1), *points.max(axis=0).clip(0, 1)]
