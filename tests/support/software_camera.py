"""A D455 made of the real SDK's software device."""

import threading
import time

import numpy as np
import pyrealsense2 as rs

COLOR_LENS = (632.4, 632.0, 639.8, 363.3, [-0.0565, 0.0688, -0.0007, 0.0004, -0.0224])
ROTATION = np.array([[0.99995, -0.01, 0], [0.01, 0.99995, 0], [0, 0, 1]])
TRANSLATION = [-0.059, 0.0001, 0.0004]


def intrinsics(size, fx, fy, cx, cy, coefficients, model):
    k = rs.intrinsics()
    k.width, k.height, k.fx, k.fy, k.ppx, k.ppy, k.coeffs, k.model = (
        *size,
        fx,
        fy,
        cx,
        cy,
        coefficients,
        model,
    )
    return k


def color_intrinsics(size=(1280, 720)):
    return intrinsics(size, *COLOR_LENS, rs.distortion.inverse_brown_conrady)


class SoftwareCamera:
    """Its colour is pure red, and its depth is the frame's number."""

    def __init__(
        self,
        serial="0123",
        name="Intel RealSense D455",
        usb="3.2",
        sizes=((1280, 720), (848, 480)),
        fps=30,
        unit=0.001,
    ):
        self.device, self.sizes, self.fps, self.unit = rs.software_device(), sizes, fps, unit
        for field, value in (
            ("serial_number", serial),
            ("name", name),
            ("usb_type_descriptor", usb),
        ):
            self.device.register_info(getattr(rs.camera_info, field), value)
        self.depth, self.color = (
            self.device.add_sensor("Stereo Module"),
            self.device.add_sensor("RGB Camera"),
        )
        depth_lens = intrinsics(sizes[1], 425, 425, 424, 240, [0] * 5, rs.distortion.brown_conrady)
        self.color_profile = self._stream(
            self.color, 1, rs.stream.color, rs.format.rgb8, 3, color_intrinsics(sizes[0])
        )
        self.depth_profile = self._stream(
            self.depth, 2, rs.stream.depth, rs.format.z16, 2, depth_lens
        )
        self.depth.add_read_only_option(rs.option.depth_units, unit)
        self.depth.add_read_only_option(rs.option.stereo_baseline, 95)
        extrinsics = rs.extrinsics()
        extrinsics.rotation, extrinsics.translation = ROTATION.T.ravel().tolist(), TRANSLATION
        self.depth_profile.register_extrinsics_to(self.color_profile, extrinsics)
        self.sent = 0
        self.domain, self.clock_offset_s = rs.timestamp_domain.global_time, 0
        self.streaming = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add_control(self, sensor, name, low, high):
        limits = rs.option_range()
        limits.min, limits.max, limits.step, limits.default = low, high, 1, high
        sensor.add_option(getattr(rs.option, name), limits, True)

    def send(self, stamp_s):
        self.sent += 1
        red = np.zeros((*self.sizes[0][::-1], 3), np.uint8)
        red[..., 0] = 255
        depth = np.full(self.sizes[1][::-1], self.sent, np.uint16)
        for sensor, profile, pixels in (
            (self.depth, self.depth_profile, depth),
            (self.color, self.color_profile, red),
        ):
            frame = rs.software_video_frame()
            frame.pixels, frame.bpp, frame.stride = pixels, pixels.strides[1], pixels.strides[0]
            frame.timestamp, frame.domain, frame.frame_number = (
                stamp_s * 1000,
                self.domain,
                self.sent,
            )
            frame.profile, frame.depth_units = profile, self.unit
            sensor.on_video_frame(frame)

    def close(self):
        self._closed = True
        self._thread.join()

    def _run(self):
        while not self._closed:
            time.sleep(1 / self.fps)
            if self.streaming.is_set():
                self.send(time.time() + self.clock_offset_s)

    def _stream(self, sensor, uid, kind, pixel_format, bytes_per_pixel, lens):
        stream = rs.video_stream()
        stream.type, stream.fmt, stream.bpp, stream.uid, stream.index = (
            kind,
            pixel_format,
            bytes_per_pixel,
            uid,
            0,
        )
        stream.width, stream.height, stream.fps, stream.intrinsics = (
            lens.width,
            lens.height,
            self.fps,
            lens,
        )
        return sensor.add_video_stream(stream).as_video_stream_profile()
