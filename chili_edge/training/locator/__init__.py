"""Trains the network that `chili_edge.locate` uses."""
