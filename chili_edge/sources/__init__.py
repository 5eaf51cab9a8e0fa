"""Cameras and files, as streams of frames."""
