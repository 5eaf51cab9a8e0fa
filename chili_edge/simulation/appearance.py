"""Colours, textures and light: drawn at random, or borrowed from real photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from chili_edge.simulation.mesh import unit

TILE_PX = 640  # the atlas is a tile of surface detail beside a tile of backdrop
NEUTRAL = 128  # the atlas value that leaves a colour as it is

LabelledPhoto = tuple[np.ndarray, np.ndarray]  # a BGR image and its N x 4 fruit boxes in pixels


@dataclass(frozen=True)
class Appearance:
    atlas: np.ndarray
    leaf_bgr: np.ndarray  # palettes of albedos
    fruit_bgr: np.ndarray
    to_sun: np.ndarray
    ambient: float
    shininess: float
    dapple: np.ndarray  # 3 x 4 wave numbers of the shade that leaves cast, per metre
    dapple_depth: float


def random_appearance(
    rng: np.random.Generator, photo: LabelledPhoto | None = None, *, field: bool = False
) -> Appearance:
    """`field` keeps to the colours of a real crop; otherwise fruit may have any colour."""
    leaf_hsv = np.array([rng.uniform(75, 130), rng.uniform(0.45, 0.85), rng.uniform(0.35, 0.65)])
    leaves = _palette(rng, leaf_hsv, rng.uniform(0.3, 1.3))
    red = _palette(rng, np.array([rng.uniform(-4, 8), 0.88, rng.uniform(0.6, 0.9)]), 0.5)
    green = _palette(rng, leaf_hsv * (1, 1, rng.uniform(0.85, 1.2)), 0.8)
    yellow = _palette(rng, np.array([rng.uniform(30, 75), rng.uniform(0.4, 0.9), 0.85]), 1)
    fruit = [red, green, yellow[:6]] if field else [red, green, green, yellow, rng.random((8, 3))]
    detail = _noise(rng, (2, 5, 14, 40), 1) * rng.uniform(0.03, 0.2) + 1
    backdrop = (_noise(rng, (3, 9, 30, 90), 1) * 0.35 + 1) * leaves.mean(axis=0) * 0.6
    backdrop = backdrop + _noise(rng, (20, 70), 3) * 0.03
    if photo is not None:
        backdrop = cv2.resize(photo[0], (TILE_PX, TILE_PX)).astype(np.float32) / 255
        ratio = (backdrop + 0.1) / (cv2.GaussianBlur(backdrop, (0, 0), rng.uniform(3, 20)) + 0.1)
        detail = ratio ** rng.uniform(0.2, 0.9)
        leaves, real_fruit = _photo_palettes(rng, *photo)
        fruit = [red, leaves, real_fruit, real_fruit]
    atlas = np.hstack([np.broadcast_to(detail, backdrop.shape) * NEUTRAL, backdrop * 255])
    return Appearance(
        atlas=atlas.clip(0, 255).astype(np.uint8),
        leaf_bgr=leaves,
        fruit_bgr=np.concatenate(fruit),
        to_sun=unit(rng.normal(0, 0.25 if field else 0.6, 3) + (0, -0.6, -0.7)),
        ambient=rng.uniform(0.4, 0.6) if field else rng.uniform(0.2, 0.8),
        shininess=rng.uniform(8, 50),
        dapple=rng.normal(0, rng.uniform(15, 70), (3, 4)),
        dapple_depth=rng.uniform(0, 0.4) if field else max(0, rng.uniform(-0.6, 0.9)),
    )


def _palette(rng: np.random.Generator, hsv: np.ndarray, spread: float) -> np.ndarray:
    colours = hsv + rng.normal(0, spread, (1, 24, 3)) * (9, 0.08, 0.08)
    colours[..., 0] %= 360
    colours[..., 1:] = colours[..., 1:].clip(0.05, 1)
    return cv2.cvtColor(colours.astype(np.float32), cv2.COLOR_HSV2BGR)[0]


def _photo_palettes(
    rng: np.random.Generator, image: np.ndarray, boxes_px: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.blur(image, (7, 7)) / 255
    pixels = rng.choice(smooth.reshape(-1, 3), 200)
    greenest = pixels[np.argsort(pixels[:, 0] + pixels[:, 2] - 2 * pixels[:, 1])[:120]]
    centres = (boxes_px[:, :2] + boxes_px[:, 2:]) / 2
    x, y = np.minimum(rng.choice(centres, 24), np.array(image.shape[1::-1]) - 1).astype(int).T
    return rng.choice(greenest, 24), smooth[y, x]


def _noise(rng: np.random.Generator, grains_px: Sequence[int], channels: int) -> np.ndarray:
    """Smooth noise of about unit variance that fills a tile."""
    layers = [
        cv2.resize(
            rng.standard_normal((TILE_PX // grain, TILE_PX // grain, channels), np.float32),
            (TILE_PX, TILE_PX),
            interpolation=cv2.INTER_CUBIC,
        ).reshape(TILE_PX, TILE_PX, channels)
        for grain in grains_px
    ]
    return np.sum(layers, axis=0) / np.float32(np.sqrt(len(layers)))
