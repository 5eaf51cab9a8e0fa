"""Reads the PyTorch files of other tools, without running code that they name."""
