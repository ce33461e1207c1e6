"""Network inference on a device, and the bundled weights."""
