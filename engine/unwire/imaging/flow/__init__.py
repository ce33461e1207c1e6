"""Dense optical flow between images with masked pixels, which never influence the result.

A flow is float32 [rows, columns, (x, y)]: for each pixel of the first image, the displacement to the second.
"""
