"""The Jetson's files, systemd, doctor, and staying off the network."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support.cli import COMMAND, chili_edge

from chili_edge import ChiliEdgeError, Pipeline, doctor, jetson, open_source
from chili_edge.benchmark import run_benchmark
from chili_edge.detection import detector
from chili_edge.detection.self_check import check_engine
from chili_edge.sources.live import LiveSource, capture_times
from chili_edge.toolchain.build import Request, build

ROOT = Path(__file__).parents[1]
RAILS = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
ORIN_NANO = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic",
    "proc/device-tree/model": "Orin Nano\0",
    "var/lib/nvpmodel/status": "pmode:0001",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=1 NAME=25W >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >",
    "sys/class/thermal/thermal_zone0/temp": "48500",
    "sys/class/thermal/thermal_zone1/temp": "51250",
    **{
        f"{RAILS}/{name}": text
        for name, text in {
            "in1_label": "VDD_IN",
            "in1_input": "5000",
            "curr1_input": "1600",
        }.items()
    },
    **{
        f"{RAILS}/{name}": text
        for name, text in {
            "in2_label": "VDD_SOC",
            "in2_input": "5000",
            "curr2_input": "300",
        }.items()
    },
}


@pytest.fixture
def board(tmp_path, monkeypatch):
    for name, text in ORIN_NANO.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(jetson, "ROOT", tmp_path)
    return tmp_path


def test_a_jetsons_benchmark_has_its_power(board, spot_engine, sim_folder):
    with Pipeline(spot_engine) as pipeline:
        report = run_benchmark(pipeline, lambda: open_source(sim_folder), "row", 5)
    assert (report.jetson.power_mode, report.jetson.temperature_c, report.jetson.watts) == (
        "25W",
        51.25,
        8,
    )
    assert report.jetson.joules_per_frame >= 8 / report.fps * 0.99
    assert report.hardware.startswith("Orin Nano,")


def test_doctor_gives_each_failure_its_remedy(board, monkeypatch):
    (board / "etc/nv_tegra_release").write_text("# R35 (release), REVISION: 4.1")
    monkeypatch.setattr("chili_edge.detection.cuda.has_nvidia_gpu", lambda: True)
    for name in ("cv2", "pycuda.driver", "tensorrt", "pyrealsense2"):
        monkeypatch.setitem(sys.modules, name, None)
    found = {
        f.check: f.detail for f in doctor.examine(Path("none"), None, None) if f.verdict == "FAILED"
    }
    remedies = [
        "numpy<2",
        "JetPack 6.1",
        "nvpmodel -m",
        "on PATH",
        "system-site-packages",
        "chili-edge build",
        "libusb",
        "libusb",
    ]
    assert [remedy in detail for remedy, detail in zip(remedies, found.values(), strict=True)] == [
        True
    ] * 8


@pytest.mark.parametrize("precision", ["int8", None])
def test_an_engine_that_no_longer_agrees_is_caught(spot_model, spot_data, monkeypatch, precision):
    build(
        Request(
            spot_model, precision, spot_data / "images/val", target="cpu", output=Path("engine")
        )
    )
    assert check_engine(Path("engine")) == []
    monkeypatch.setattr(detector, "PAD_VALUE", 0)
    monkeypatch.setattr(
        "chili_edge.cpu.bind_onnx",
        lambda _, buffer: lambda: -1 + 0 * buffer.ravel()[:1200].reshape(240, 5).astype("f4"),
    )
    faults = " ".join(check_engine(Path("engine")))
    assert "letterbox differs" in faults
    assert "loses 12" in faults


class StillCamera(LiveSource):
    def __init__(self, frame):
        self.frame = frame
        super().__init__()

    def _capture(self):
        while not self._closing.wait(0.03):
            times = capture_times(time.time())
            self._publish(replace(self.frame, continuous=True, **times))


def test_a_live_frame_that_a_stall_outdates_has_nothing_to_pick(sim_folder, monkeypatch, caplog):
    with open_source(sim_folder) as frames:
        still = next(frames)
    with Pipeline() as pipeline, StillCamera(still) as camera:

        def first_ranked():
            results = (pipeline.process(next(camera)) for _ in range(100))
            return next(r for r in results if any(t.rank for t in r.targets))

        before, detect = first_ranked(), pipeline._detector.detect
        with monkeypatch.context() as stall:
            stall.setattr(pipeline._detector, "detect", lambda *a: time.sleep(1.05) or detect(*a))
            late = pipeline.process(next(frame for frame in camera if frame.color is not None))
        after = first_ranked()
        from_file = pipeline.process(replace(still, continuous=False))
    assert (before.status, late.status, after.status) == ("ok", "late", "ok")
    assert {t.box for t in late.targets} == {t.box for t in before.targets}
    assert all(t.rank is None and t.age_s > 1 for t in late.targets)
    assert "picking.max_latency_s" in caplog.text
    assert from_file.latency_ms > 1000
    assert (from_file.status, from_file.targets[0].rank) == ("ok", 1)


def test_finished_frames_feed_systemd(spot_engine, sim_folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(5)
        chili_edge(
            "run",
            "--source",
            sim_folder,
            "--engine",
            spot_engine,
            env=os.environ | {"NOTIFY_SOCKET": "notify"},
        )
        assert systemd.recv(100) == b"READY=1\nWATCHDOG=1\nSTATUS=ok"


def test_nothing_reaches_for_the_network(sim_folder):
    isolated = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("strace") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs strace and a network namespace")
    environment = {
        k: v for k, v in os.environ.items() if not re.match("CI$|ORT_|OPENVINO_|HF_", k)
    } | {"HOME": str(Path.cwd())}

    def internet_calls(*command):
        trace = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=connect,sendto,sendmsg,sendmmsg",
            "-o",
            "calls",
        ]
        subprocess.run(
            [*isolated, *trace, *command], env=environment, check=True, capture_output=True
        )
        return [line for line in Path("calls").read_text().splitlines() if "AF_INET" in line]

    assert internet_calls(
        sys.executable, "-c", "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    )
    for arguments in (
        ["build", "--int8"],
        ["run", "--camera", "sim", "--frames", "3"],
        ["benchmark", "--source", sim_folder, "--frames", "3"],
    ):
        assert internet_calls(*COMMAND, *arguments) == []


def test_the_bundled_detector_is_small_and_images_recalibrate_it(sim_folder):
    assert sum(path.stat().st_size for path in (ROOT / "chili_edge/bundled").glob("*.*")) <= 8e6
    shutil.copytree(sim_folder / "color", "calibration")
    assert "Calibrating on 4 images" in chili_edge("build", "--int8", "--target", "cpu").stderr


def test_a_gpu_machine_without_an_engine_is_told_to_build_one(monkeypatch):
    monkeypatch.setattr("chili_edge.detection.engine.has_nvidia_gpu", lambda: True)
    with pytest.raises(ChiliEdgeError, match="chili-edge build --int8"):
        Pipeline()
