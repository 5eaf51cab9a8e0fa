"""Places boxes in 3D, from the colour and depth under each one."""
