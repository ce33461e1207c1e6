"""Mask rendering with Blender's own rasteriser, which evaluates keys, feather, holes and parenting."""

from typing import Any

from unwire.errors import InputError


def add_mask_nodes(tree: Any, mask: Any, size: tuple[int, int], aspect: float) -> Any:
    """Add nodes that render `mask` for a plate of `size` and pixel `aspect`, and return their output socket."""
    node = tree.nodes.new("CompositorNodeMask")
    node.mask = mask
    if "Size Source" in node.inputs:
        node.inputs["Size Source"].default_value = "Fixed"
    else:
        node.size_source = "FIXED"
    width = round(size[0] * aspect)
    node.inputs["Size X"].default_value = width
    node.inputs["Size Y"].default_value = size[1]
    # Without motion blur, Blender 5.3 freezes a tracked mask at the first frame of an animation render.
    if "Samples" in node.inputs:
        for name, value in (("Motion Blur", True), ("Samples", 2), ("Shutter", 0.0)):
            node.inputs[name].default_value = value
    if width == size[0]:
        return node.outputs[0]
    # A fixed-size Mask node assumes square pixels.
    scale_node = tree.nodes.new("CompositorNodeScale")
    scale_node.inputs["X"].default_value = size[0] / width
    tree.links.new(node.outputs[0], scale_node.inputs["Image"])
    return scale_node.outputs[0]


def validate_mask(mask: Any) -> None:
    """Raise InputError if `mask` has no renderable spline, or an open spline that would render nothing."""
    splines = [(layer, spline) for layer in mask.layers if not layer.hide_render for spline in layer.splines]
    if not splines:
        raise InputError("the mask has no spline that renders", mask.name)
    for layer, spline in splines:
        filled = spline.use_cyclic and spline.use_fill and len(spline.points) > 2
        if len(spline.points) > 1 and not filled and not any(point.weight for point in spline.points):
            cause = f'an open spline in the layer "{layer.name}" has no width; feather it (Alt S) or close it (Alt C)'
            raise InputError(cause, mask.name)
