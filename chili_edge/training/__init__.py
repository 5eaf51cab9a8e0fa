"""Training, in PyTorch. It needs the `train` extra."""
