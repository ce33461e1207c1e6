"""Inpainting with the Raformer network."""
