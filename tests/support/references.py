"""Plain float64 versions of the detector's steps, which share no code with the product."""

import numpy as np


def letterbox(image, size):
    height, width = image.shape[:2]
    ratio = min(size[0] / width, size[1] / height)
    new_width, new_height = max(1, round(width * ratio)), max(1, round(height * ratio))
    scaled = image.astype(float)
    for axis, (old, new) in enumerate([(height, new_height), (width, new_width)]):
        places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        low = places.astype(int)
        share = np.expand_dims(places - low, [a for a in range(3) if a != axis])
        scaled = (
            scaled.take(low, axis) * (1 - share)
            + scaled.take(np.minimum(low + 1, old - 1), axis) * share
        )
    canvas = np.full((size[1], size[0], 3), 114.0)
    left, top = (size[0] - new_width) // 2, (size[1] - new_height) // 2
    canvas[top : top + new_height, left : left + new_width] = scaled
    return canvas


def decode(raw, head, size):
    raw = raw.astype(float)
    chance = 1 / (1 + np.exp(-raw))
    cells = np.array(
        [
            (x, y, stride, *anchor)
            for level, stride in enumerate(head.strides)
            for y in range(size[1] // stride)
            for x in range(size[0] // stride)
            for anchor in (head.anchors_px[level] if head.anchors_px else [(0, 0)])
        ]
    )
    place, stride = cells[:, :2], cells[:, 2:3]
    if head.anchors_px:
        centre, extent = (
            (chance[:, :2] * 2 - 0.5 + place) * stride,
            (chance[:, 2:4] * 2) ** 2 * cells[:, 3:],
        )
        scores = chance[:, 4:5] * (1 if head.objectness_only else chance[:, 5:])
        return np.c_[centre - extent / 2, centre + extent / 2], scores
    sides = raw[:, :4]
    if head.bins > 1:
        odds = np.exp(raw[:, : 4 * head.bins]).reshape(-1, 4, head.bins)
        sides = (odds * np.arange(head.bins)).sum(2) / odds.sum(2)
    return np.c_[place + 0.5 - sides[:, :2], place + 0.5 + sides[:, 2:]] * stride, chance[
        :, 4 * head.bins :
    ]


def nms(boxes, class_scores, settings, capacity=4096):
    scores, classes = class_scores.max(1), class_scores.argmax(1)
    waiting = [
        n for n in np.argsort(-scores, kind="stable")[:capacity] if scores[n] >= settings.confidence
    ]
    waiting = np.array([n for n in waiting if (boxes[n, 2:] > boxes[n, :2]).all()], int)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept = []
    while len(waiting) and len(kept) < settings.max_boxes:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        low, high = (
            np.maximum(boxes[waiting, :2], boxes[best, :2]),
            np.minimum(boxes[waiting, 2:], boxes[best, 2:]),
        )
        both = (high - low).clip(0).prod(1)
        iou = both / (areas[waiting] + areas[best] - both)
        waiting = waiting[(iou <= settings.iou) | (classes[waiting] != classes[best])]
    return boxes[kept], scores[kept], classes[kept]
