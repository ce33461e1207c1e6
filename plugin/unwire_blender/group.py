"""The node group. It contains only built-in nodes, so it renders identically without the add-on.

It shows a repaired frame only if the engine validated it, nothing has changed since, and the masks still match their
baked mattes. Otherwise it shows the plate in magenta.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import bpy

from unwire.errors import InputError
from unwire.shot import runs
from unwire_blender import images
from unwire_blender.images import Timing
from unwire_blender.masks import add_mask_nodes
from unwire_blender.properties import VERSION

_PLATE_NODE = "Plate"
_VALID_NODE = "Trusted"
_UNBOUNDED_FRAME = 10**7
# Above the error from half floats and other versions' rasterisers, and below that of a moved edge.
_MASK_TOLERANCE = 0.1


def create_group() -> Any:
    tree = bpy.data.node_groups.new("Unwire", "CompositorNodeTree")
    tree.unwire.version = VERSION
    tree.description = "A plate with its wires removed. Frames that are not up to date show in magenta"
    for name in ("Image", "Plate"):
        tree.interface.new_socket(name, in_out="OUTPUT", socket_type="NodeSocketColor")
    node = tree.nodes.new("CompositorNodeImage")
    node.name = node.label = _PLATE_NODE
    rebuild_nodes(tree)
    return tree


def get_plate_node(tree: Any) -> Any:
    """Return the Image node that holds the plate and its timing. Raise InputError if it is missing."""
    if _PLATE_NODE not in tree.nodes:
        raise InputError("the plate's node has been removed from the group; add a new Unwire node", tree.name)
    return tree.nodes[_PLATE_NODE]


def is_valid(tree: Any) -> bool:
    return _VALID_NODE in tree.nodes and tree.nodes[_VALID_NODE].inputs[0].default_value > 0


def set_valid(tree: Any, value: bool) -> None:
    """Set the validity flag. No link changes, so this is safe while Blender starts a render."""
    if _VALID_NODE in tree.nodes and is_valid(tree) != value:
        tree.nodes[_VALID_NODE].inputs[0].default_value = float(value)


def needs_rebuild(tree: Any) -> bool:
    """Return whether links are missing. Blender drops them when the plate changes to or from multilayer."""
    return _PLATE_NODE in tree.nodes and not (
        get_main_socket(tree.nodes[_PLATE_NODE]).is_linked and _VALID_NODE in tree.nodes
    )


def rebuild_nodes(
    tree: Any,
    result: Path | None = None,
    frames: Iterable[int] = (),
    baked: Sequence[tuple[Any, Path]] = (),
) -> None:
    """Rebuild every node except the plate's, and leave the group marked invalid.

    `result` is one file of the up-to-date `frames`. `baked` pairs each mask with one file rendered from it.
    """
    source = tree.nodes[_PLATE_NODE]
    old_images = {node.image for node in tree.nodes if node.type == "IMAGE" and node != source and node.image}
    for node in list(tree.nodes):
        if node != source:
            tree.nodes.remove(node)
    for image in old_images:
        if not image.users:
            bpy.data.images.remove(image)
    builder = _NodeBuilder(tree)
    timing = Timing.from_node(source)
    frame = builder.add_node("CompositorNodeSceneTime").outputs["Frame"]
    valid: Any = 0.0
    for run in runs(number for number in frames if number in timing.file_frames):
        assert run.first is not None and run.last is not None
        # Past its end, an Image node holds the last file.
        last = _UNBOUNDED_FRAME if run.last == timing.file_frames[-1] else run.last - timing.frame_shift
        after = builder.add_math("GREATER_THAN", frame, run.first - timing.frame_shift - 0.5)
        valid = builder.add_math("MULTIPLY_ADD", after, builder.add_math("LESS_THAN", frame, last + 0.5), valid)
    for mask, file in baked:
        size = images.read_size(file)
        matte = builder.add_sequence(file, f"{mask.name}, as repaired", timing)
        matte.image.colorspace_settings.is_data = True
        live = add_mask_nodes(tree, mask, size, get_pixel_aspect(source.image))
        same = builder.add_math("COMPARE", get_main_socket(matte), live, _MASK_TOLERANCE)
        levels = builder.add_node("CompositorNodeLevels", builder.add_math("SUBTRACT", 1.0, same))
        unchanged = builder.add_math("LESS_THAN", levels.outputs["Mean"], 0.5 / (size[0] * size[1]))
        valid = builder.add_math("MULTIPLY", valid, unchanged)
    valid = builder.add_math("MULTIPLY", 0.0, valid)
    valid.node.name = valid.node.label = _VALID_NODE
    tinted = builder.add_mix("MULTIPLY", get_main_socket(source), (1, 0, 1, 1))
    magenta = builder.add_mix("ADD", tinted, (0.25, 0, 0.25, 1))
    repaired = _add_repair_node(builder, source, result) if result else magenta
    switch = builder.add_node("CompositorNodeSwitch", valid, magenta, repaired)
    builder.add_node("NodeGroupOutput", switch.outputs[0], get_main_socket(source))
    _arrange_nodes(tree)


def get_pixel_aspect(image: Any) -> float:
    return image.display_aspect[0] / image.display_aspect[1]


def get_layer_name(node: Any) -> str | None:
    """Return the engine's name for the layer that an Image node shows, or None for the main layer."""
    if node.image.type == "MULTILAYER" and not node.has_layers:
        # After a .blend is opened, the layers are unknown until the image is read.
        tuple(node.image.size)
    if not (node.has_layers and node.layer):
        return None
    return f"{node.layer}.{get_main_socket(node).name}"


def _add_repair_node(builder: "_NodeBuilder", source: Any, result: Path) -> Any:
    node = builder.add_sequence(result, "Repair", Timing.from_node(source))
    node.image.colorspace_settings.name = source.image.colorspace_settings.name
    node.image.alpha_mode = source.image.alpha_mode
    node.image.display_aspect = source.image.display_aspect
    if source.has_layers:
        node.layer = source.layer
    return get_main_socket(node)


def get_main_socket(node: Any) -> Any:
    """Return an Image node's main output socket."""
    enabled = [socket for socket in node.outputs if socket.enabled] or node.outputs
    return next((socket for socket in enabled if socket.name in ("Image", "Combined")), enabled[0])


class _NodeBuilder:
    def __init__(self, tree: Any) -> None:
        self._tree = tree

    def add_node(self, node_type: str, *inputs: Any, **settings: Any) -> Any:
        """Add a node of `node_type`. Each of `inputs` is a socket or a default value."""
        node = self._tree.nodes.new(node_type)
        for name, value in settings.items():
            setattr(node, name, value)
        for socket, value in zip(node.inputs, inputs, strict=False):
            if isinstance(value, bpy.types.NodeSocket):
                self._tree.links.new(value, socket)
            else:
                socket.default_value = value
        return node

    def add_math(self, operation: str, *inputs: Any) -> Any:
        return self.add_node("ShaderNodeMath", *inputs, operation=operation).outputs[0]

    def add_mix(self, blend: str, *colours: Any) -> Any:
        return self.add_node("ShaderNodeMixRGB", 1.0, *colours, blend_type=blend).outputs[0]

    def add_sequence(self, file: Path, label: str, timing: Timing) -> Any:
        image = images.load_image(file)
        image.name = f"{self._tree.name}: {label}"
        image.source = "SEQUENCE"
        node = self.add_node("CompositorNodeImage", image=image, label=label)
        timing.apply_to(node)
        return node


def _arrange_nodes(tree: Any) -> None:
    """Position each node one column after its last source. Nodes were created in dependency order."""
    columns: dict[str, int] = {}
    for node in tree.nodes:
        sources = (link.from_node.name for link in tree.links if link.to_node == node)
        column = max((columns.get(name, 0) + 1 for name in sources), default=0)
        node.location = 220 * column, -(200 if column else 380) * list(columns.values()).count(column)
        columns[node.name] = column
