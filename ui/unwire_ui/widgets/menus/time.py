"""The Time menu."""

from functools import partial

from unwire_ui.models import marks
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Command, Menu


def build_time_menu(session: Session) -> Menu:
    timeline = session.timeline
    timeline_command = partial(Command, enabled=lambda: session.ready)
    qc_command = partial(Command, enabled=lambda: session.ready and bool(session.review.worst_frames))

    def create_play_command(name: str, direction: int, keys: str, icon: str) -> Command:
        def is_playing() -> bool:
            return timeline.direction == direction

        return timeline_command(
            name, lambda: timeline.set_direction(0 if is_playing() else direction), keys, icon, checked=is_playing
        )

    def create_step_command(name: str, frames: int, keys: str, icon: str = "") -> Command:
        return timeline_command(name, lambda: timeline.seek(timeline.frame + frames), keys, icon)

    def seek_key(direction: int) -> None:
        timeline.seek_next(marks.get_key_frames(owner) if (owner := session.document.owner) else (), direction)

    def seek_flag(direction: int) -> None:
        timeline.seek_next((flag.frame for flag in timeline.flags), direction)

    return [
        [
            create_play_command("Play", 1, "L", "play"),
            create_play_command("Play Backwards", -1, "J", "play back"),
            timeline_command("Stop", partial(timeline.set_direction, 0), "K"),
            Command("Loop", lambda: timeline.set_loop(not timeline.loop), icon="loop", checked=lambda: timeline.loop),
        ],
        [
            create_step_command("Next Frame", 1, "Right", "step on"),
            create_step_command("Previous Frame", -1, "Left", "step back"),
            create_step_command("Ten Frames On", 10, "Shift+Right"),
            create_step_command("Ten Frames Back", -10, "Shift+Left"),
            timeline_command("First Frame", lambda: timeline.seek(timeline.marked_range[0]), "Home", "first"),
            timeline_command("Last Frame", lambda: timeline.seek(timeline.marked_range[-1]), "End", "last"),
        ],
        [
            timeline_command("Next Key", partial(seek_key, 1), "Alt+Right", "next key"),
            timeline_command("Previous Key", partial(seek_key, -1), "Alt+Left", "previous key"),
            timeline_command("Next Flagged Frame", partial(seek_flag, 1), "Ctrl+Right"),
            timeline_command("Previous Flagged Frame", partial(seek_flag, -1), "Ctrl+Left"),
            qc_command("Next Worst Frame", partial(session.qc_controller.step_worst_frame, 1), "Ctrl+Down"),
            qc_command("Previous Worst Frame", partial(session.qc_controller.step_worst_frame, -1), "Ctrl+Up"),
        ],
        [
            timeline_command("Set In", lambda: timeline.mark_in(timeline.frame), "I", "in"),
            timeline_command("Set Out", lambda: timeline.mark_out(timeline.frame), "O", "out"),
            timeline_command("Clear In and Out", timeline.clear_marks, "Alt+U"),
        ],
    ]
