"""Training on rendered wires: the see-through Raformer, the matte refiner and the wire segmenter.

Samples are synthesised on the training device, with fixed shapes and no host synchronisation, so that a step can be
captured as a CUDA graph.
"""
