"""Recordings in MCAP, with schemas that Foxglove shows."""
