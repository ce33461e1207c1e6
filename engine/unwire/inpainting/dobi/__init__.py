"""ADSR-DOBI: inpainting that only copies existing pixels, block by block. See docs/dobi.md."""

from unwire.inpainting.dobi.inpainter import DobiInpainter

__all__ = ["DobiInpainter"]
