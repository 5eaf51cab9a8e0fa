from pathlib import Path

import cv2
import numpy as np
import pytest

from chili_edge import ChiliEdgeError
from chili_edge.datasets import read_dataset
from chili_edge.results import Detections
from chili_edge.toolchain.accuracy import measure_accuracy

LABEL = "0 0.25 0.5 0.3 0.4\n0 0.8 0.5 0.2 0.2\n"
BOXES = [[0.1, 0.3, 0.4, 0.7], [0.7, 0.4, 0.9, 0.6]]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            cv2.imwrite(name, np.zeros((100, 200, 3), np.uint8))
        else:
            Path(name).write_bytes(text.encode())


def plain(label=LABEL, names="[chili]"):
    write(
        {
            "set/images/val/a.jpg": None,
            "set/labels/val/a.txt": label,
            "set/data.yaml": f"val: images/val\nnames: {names}",
        }
    )
    return read_dataset(Path("set"), "val")


@pytest.mark.parametrize(
    "files",
    [
        {
            "set/valid/images/a.jpg": None,
            "set/valid/labels/a.txt": LABEL,
            "set/data.yaml": "val: ../valid/images\nnames: ['chili']",
        },
        {
            "set/images/val/a.jpg": None,
            "set/labels/val/a.txt": "\ufeff" + LABEL.replace("\n", " \r\n\r\n"),
            "set/data.yaml": "path: /content/gone\nval: C:\\data\\images\\val",
        },
        {
            "set/val/a.jpg": None,
            "set/val/a.txt": "0 0.1 0.3 0.4 0.3 0.2 0.7\n0 0.7 0.4 0.9 0.4 0.9 0.6",
            "set/val/classes.txt": "chili",
        },
        {
            "set/images/Validation/a.jpg": None,
            "set/labels/Validation/a.txt": LABEL,
            "set/v.txt": "data/images/Validation/a.jpg",
            "set/data.yaml": "Validation: v.txt\nnames: {0: chili}",
        },
    ],
    ids=["Roboflow", "Windows, stale paths", "LabelImg, polygons", "CVAT"],
)
def test_data_sets_as_tools_write_them(files):
    write(files)
    (sample,) = read_dataset(Path("set"), "val").samples
    np.testing.assert_allclose(sample.boxes_unit, BOXES)


@pytest.mark.parametrize(
    "line",
    [
        "0 0.5 0.5 0.1",
        "3 0.5 0.5 0.1 0.1",
        "0 50 50 10 10",
        "chili 0.5 0.5 0.1 0.1",
        "0 nan 0.5 0.1 0.1",
    ],
)
def test_a_bad_label_names_its_file_and_line(line):
    with pytest.raises(ChiliEdgeError, match=r"a\.txt, line 3"):
        plain(LABEL + line)


def answers(*rows):
    table = np.reshape(rows, (-1, 6))
    return lambda *_: Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


def test_scores_that_can_be_worked_out_by_hand():
    found = answers([20, 30, 80, 70, 0.9, 0], [0, 0, 9, 9, 0.6, 0], [140, 40, 180, 60, 0.1, 0])
    a = measure_accuracy(found, ("chili",), plain())
    assert (a.precision, a.recall, a.f1) == (50, 50, 50)
    assert a.ap50 == pytest.approx(100 * (51 + 50 * 2 / 3) / 101, abs=0.01)
    assert measure_accuracy(answers(), ("chili",), plain()).ap50 == 0


def test_classes_match_by_name_before_number():
    found = answers([20, 30, 80, 70, 0.9, 1], [140, 40, 180, 60, 0.8, 1])
    assert measure_accuracy(found, ("green", "red"), plain(names="[red, green]")).ap50 == 100
    with pytest.raises(ChiliEdgeError, match="do not match"):
        measure_accuracy(found, ("green", "red"), plain(names="[a, b, c]"))
