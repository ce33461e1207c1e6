"""PyTorch definitions of the networks. Rendering runs their exported form, and imports only their configs."""
