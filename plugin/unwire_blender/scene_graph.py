"""Inserts a new Unwire node into the scene's compositing graph."""

from typing import Any

import bpy

from unwire_blender import group
from unwire_blender.images import Timing

_OUTPUTS = ("COMPOSITE", "GROUP_OUTPUT")


def ensure_compositor(scene: Any) -> Any:
    """Return the scene's compositing tree, creating one with only an output node if necessary."""
    if bpy.app.version < (5, 0):
        is_new = scene.node_tree is None
        scene.use_nodes = True
        if is_new:
            scene.node_tree.nodes.clear()
            scene.node_tree.nodes.new("CompositorNodeComposite")
        return scene.node_tree
    if scene.compositing_node_group is None:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Compositing Nodes", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        tree.nodes.new("NodeGroupOutput")
    return scene.compositing_node_group


def find_output_node(graph: Any) -> Any:
    """Return the output node of `graph`, or None."""
    return next((node for node in graph.nodes if node.type in _OUTPUTS), None)


def add_unwire_node(graph: Any) -> Any:
    """Add a node that takes over the active Image node's plate and links, or else feeds an unconnected output."""
    source = graph.nodes.active
    output_node = find_output_node(graph)
    node = graph.nodes.new("CompositorNodeGroup")
    node.node_tree = tree = group.create_group()
    targets = [output_node.inputs[0]] if output_node and not output_node.inputs[0].is_linked else []
    if source and source.type == "IMAGE" and source.image:
        plate = group.get_plate_node(tree)
        plate.image = source.image
        plate.use_cyclic = source.use_cyclic
        Timing.from_node(source).apply_to(plate)
        if source.has_layers:
            plate.layer = source.layer
        group.rebuild_nodes(tree)
        targets = [link.to_socket for link in group.get_main_socket(source).links] or targets
        node.parent = source.parent
        node.location = (source.location.x, source.location.y + 140)
    elif output_node:
        node.location = output_node.location.x - 240, output_node.location.y + (0 if targets else 200)
    for target in targets:
        graph.links.new(node.outputs["Image"], target)
    for other in graph.nodes:
        other.select = other == node
    graph.nodes.active = node
    return node
