"""Trains the localization network that ships in the package. Run again, it resumes.

usage: python tools/train_locator.py DATASET

DATASET lends the colours and textures of its train split to the rendered scenes.
"""

import logging
import sys
from pathlib import Path

from chili_edge.datasets.reading import read_dataset
from chili_edge.training.locator.train import train_locator

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    photos = read_dataset(Path(sys.argv[1]), "train").samples
    output = Path(__file__).parents[1] / "chili_edge/localization/locator.onnx"
    train_locator(
        photos, Path("runs/locator"), output, shards=46, steps=16000, cautious_steps=11000
    )
