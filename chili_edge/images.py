"""Finds and decodes image files."""

from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted

from chili_edge.errors import ChiliEdgeError

IMAGE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".jfif",
    ".jp2",
    ".jpe",
    ".jpeg",
    ".jpg",
    ".pbm",
    ".pgm",
    ".png",
    ".pnm",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}


def is_image(path: Path) -> bool:
    # A leading dot marks system litter, such as the "._photo.jpg" twins that macOS leaves.
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def list_images(folder: Path, *, recursive: bool = False) -> list[Path]:
    """In natural order, so that 2.jpg comes before 10.jpg."""
    paths = folder.rglob("*") if recursive else folder.iterdir()
    return natsorted((p for p in paths if is_image(p) and not p.is_dir()), key=str)


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """By default upright 8-bit BGR, whatever the file's mode, bit depth and EXIF rotation."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise ChiliEdgeError(f"Cannot read {path}: {error.strerror}.") from error
    except cv2.error:
        image = None
    if image is None:
        raise ChiliEdgeError(f"Cannot read {path}: it is damaged, too large or not an image.")
    return image
