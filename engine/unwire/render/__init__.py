"""Rendering a shot: the Python API that the command line calls. See docs/python.md."""

from unwire.events import Event, FrameDone, Notice, Started
from unwire.render.mattes import write_mattes
from unwire.render.pipeline import render, render_steps
from unwire.render.shot_loader import open_shot

__all__ = ["Event", "FrameDone", "Notice", "Started", "open_shot", "render", "render_steps", "write_mattes"]
