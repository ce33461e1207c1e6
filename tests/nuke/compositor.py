"""Drives the fake Nuke as a user would: by connecting nodes and pressing their buttons."""

import html
import threading

import numpy as np

from tests.nuke.fake_nuke import api, pixels
from tests.nuke.fake_nuke.knobs import session
from tests.polling import wait_until
from tests.roto import factories
from tests.shots import FIRST_FRAME, make_shot, make_texture, make_wire_mask, write_image
from unwire.client import Task
from unwire.shot import load
from unwire_nuke import host, startup

nuke = api.module
HEIGHT, WIDTH = 64, 128
FRAMES = range(FIRST_FRAME, FIRST_FRAME + 3)
TIMEOUT_SECONDS = 180


def start_nuke(gui=True, version=16, plugin=True, licence=None):
    api.start_session(gui, version, licence)
    if plugin:
        startup.register_callbacks()
    if plugin and gui:
        startup.register_menus()


def make_wire_script(name="left", x=40, first=FIRST_FRAME, **fields):
    """Return Roto script for a spline on the wire of `make_shot`. Its layer moves 9 pixels per frame."""
    shape = factories.format_nuke_curve(name, f"{x + 6} -8", f"{x - 6} 72", attributes="osw 9", **fields)
    return factories.format_nuke_layer("moving", shape, transform=f"t 0 0 0 {{{{{first} 24}} {{{first + 2} 6}}}}")


def make_finished_task(**status):
    task = Task()
    task._update_status(**status)
    task._finished.set()
    return task


def is_task_running():
    return any(thread.name == "unwire-task" for thread in threading.enumerate()) or not session.queue.empty()


class Comp:
    def __init__(self, directory):
        start_nuke()
        self.directory = directory
        self.shot = make_shot(directory, len(FRAMES), size=(HEIGHT, WIDTH))
        nuke.root()["format"].setValue(f"{WIDTH} {HEIGHT} 1")
        nuke.scriptSaveAs(str(directory / "comp.nk"), 1)
        exec(session.menus["Nodes/Unwire/Unwire"], {"nuke": nuke})
        self.node.setInput(host.PLATE, self.add_read("plate.####.exr", "Plate"))
        self.node.setInput(host.WIRES, self.add_roto(make_wire_script(), name="Roto1"))

    @property
    def node(self):
        return nuke.toNode("Unwire1")

    @property
    def saved_shot(self):
        return load(self.shot_path)

    @property
    def shot_path(self):
        return host.get_path(self.node["shot_file"])

    @property
    def notes(self):
        return html.unescape(self.node["notes"].value())

    def add_read(self, pattern, name="Read1", frames=FRAMES, **knob_values):
        read = nuke.nodes.Read(name=name, first=frames[0], last=frames[-1], **knob_values)
        host.set_path(read["file"], self.directory / pattern)
        return read

    def add_roto(self, *children, name="Roto2"):
        nuke.scriptReadText(factories.format_nuke_node(*children, name=name, knobs="inputs 0"))
        return nuke.toNode(name)

    def start_plate_at(self, frame):
        """Make Nuke's frame numbers differ from the files'."""
        nuke.toNode("Plate")["frame_mode"].setValue("start at")
        nuke.toNode("Plate")["frame"].setValue(str(frame))

    def add_modifier(self, menu_item, shapes=None, **knob_values):
        """Create a modifier from the menu, and chain it last."""
        exec(session.menus[f"Nodes/Unwire/{menu_item}"], {"nuke": nuke})
        modifier = nuke.root().nodes()[-1]
        for name, value in knob_values.items():
            modifier[name].setValue(value)
        modifier.setInput(0, shapes)
        modifier.setInput(1, self.node.input(host.MODIFIERS))
        self.node.setInput(host.MODIFIERS, modifier)
        return modifier

    def write_sequence(self, name, frames, **options):
        """Write another image sequence, with a wire in the centre."""
        for frame in frames:
            image = np.where(
                make_wire_mask(HEIGHT, WIDTH, 64)[..., None], np.float32(0.9), make_texture(HEIGHT, WIDTH, frame)
            )
            write_image(self.directory / name.replace("####", f"{frame:04d}"), image, **options)

    def press_button(self, button, node=None, on_poll=lambda: None):
        """Press `button`, wait until its task finishes, and return the text of any dialogs."""
        button(node or self.node) if callable(button) else (node or self.node)[button].execute()
        wait_until(lambda: not is_task_running(), TIMEOUT_SECONDS, lambda: (api.process_events(), on_poll()))
        api.process_events()
        dialog_text = html.unescape("\n".join(session.messages))
        session.messages[:] = []
        return dialog_text

    def press_and_expect_success(self, button, node=None):
        assert not self.press_button(button, node)

    def get_pixels(self, frame=FIRST_FRAME, node=None, show=None, channels=3):
        if show:
            (node or self.node)["show"].setValue(show)
        api.process_events()
        planes = pixels.render_node(node or self.node, frame)
        return np.dstack([planes[name] for name in pixels.RGBA[:channels]])

    def is_striped(self, frame=FIRST_FRAME):
        """Return whether the viewer shows the plate under red stripes."""
        difference = self.get_pixels(frame) - self.get_pixels(frame, self.node.input(host.PLATE))
        return 0.2 < np.mean((difference[..., 0] > 0) & (difference[..., 1] < 0)) < 0.3

    def can_write(self, frames=FRAMES, node=None):
        """Return whether a Write succeeds on `frames`. No idle callback runs first."""
        write = nuke.nodes.Write(inputs=[node or self.node], file_type="exr")
        host.set_path(write["file"], self.directory / "comp.####.exr")
        try:
            nuke.execute(write, frames[0], frames[-1])
        except RuntimeError as error:
            assert "not rendered, or is out of date" in str(error)
            return False
        finally:
            nuke.delete(write)
        return True

    def reopen_script(self, **session_options):
        nuke.scriptSave()
        start_nuke(**session_options)
        nuke.scriptOpen(str(self.directory / "comp.nk"))
