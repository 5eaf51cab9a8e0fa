"""Rendered chili plants with known truth, seen by a simulated RealSense camera."""
