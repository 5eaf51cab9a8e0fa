"""Generated models, stand-ins for hardware, and references."""
