"""A separate ROS process: it plays a camera node, and prints the poses that come back."""

import json
import sys
import time

import numpy as np
import rclpy
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import CameraInfo, Image
from visualization_msgs.msg import MarkerArray

scene = np.load(sys.argv[1])
rclpy.init()
node = rclpy.create_node("peer")
received = {}
node.create_subscription(
    PoseArray, "/chili_edge/poses", lambda m: m.poses and received.update(poses=m), 1
)
node.create_subscription(
    MarkerArray, "/chili_edge/markers", lambda m: received.update(markers=m), 1
)
outgoing = []
for name, encoding in (("color", "rgb8"), ("depth", "16UC1")):
    pixels = scene[name]
    size = {"height": pixels.shape[0], "width": pixels.shape[1]}
    image = Image(encoding=encoding, step=pixels.strides[0], **size)
    image.data.frombytes(pixels.tobytes())
    info = CameraInfo(
        k=scene["matrix"].ravel(),
        d=scene["distortion"].tolist(),
        distortion_model="plumb_bob",
        **size,
    )
    outgoing += [
        (node.create_publisher(type(m), f"/{name}/{topic}", 1), m)
        for topic, m in (("camera_info", info), ("image", image))
    ]

stamps, deadline_s = [], time.monotonic() + 90
while len(received) < 2 and time.monotonic() < deadline_s:
    stamp = node.get_clock().now().to_msg()
    stamps.append(stamp.sec + stamp.nanosec * 1e-9)
    for publisher, message in outgoing:
        message.header.stamp, message.header.frame_id = stamp, "optical"
        publisher.publish(message)
    rclpy.spin_once(node, timeout_sec=0.05)
    time.sleep(0.03)
header = received["poses"].header
answer = {
    "stamps": stamps,
    "stamp": header.stamp.sec + header.stamp.nanosec * 1e-9,
    "frame_id": header.frame_id,
    "positions": [[p.position.x, p.position.y, p.position.z] for p in received["poses"].poses],
    "clears_first": received["markers"].markers[0].action == 3,
}
print(json.dumps(answer))
