"""Repairing one frame: tiling, motion, reference selection, the engines, regraining and compositing."""
