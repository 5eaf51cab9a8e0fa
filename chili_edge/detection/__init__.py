"""Finds boxes in a colour image, with TensorRT on a GPU or OpenVINO on a CPU."""
