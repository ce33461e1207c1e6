"""A strict fake of the Nuke API that the plug-in assumes. `unwire_nuke.selftest` verifies that in real Nuke.

It loads the real gizmo files and computes their pixels. It rejects unknown nodes, knobs and functions, values of the
wrong type, deleted nodes, and calls from any thread but the main one.
"""
