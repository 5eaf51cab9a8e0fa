"""The detector that ships in the package. docs/model-card.md describes it."""

from pathlib import Path

BUNDLED_ENGINE = Path(__file__).parent  # an engine's folder, for the CPU
BUNDLED_CHECKPOINT = BUNDLED_ENGINE / "model.safetensors"  # the same weights, for training
