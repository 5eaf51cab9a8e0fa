"""The camera on a robot: hand-eye calibration, and targets in the robot's frames."""
