"""Masks, samples, losses, the training loop and export."""
