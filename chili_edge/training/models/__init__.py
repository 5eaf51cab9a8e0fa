"""Detectors, assembled from shared blocks by a blueprint."""
