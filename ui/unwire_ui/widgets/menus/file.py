"""The File menu."""

from collections.abc import Callable
from functools import partial

from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Command, Menu


def build_file_menu(session: Session) -> Menu:
    file_controller = session.file_controller
    importer, renderer, timeline = session.importer, session.renderer, session.timeline
    is_open, is_ready = (lambda: session.document.is_open), (lambda: session.ready)

    def create_render_command(name: str, keys: str, frames: Callable[[], range]) -> Command:
        return Command(name, lambda: renderer.render(frames()), keys, enabled=lambda: renderer.can_start)

    def create_import_command(
        name: str, description: str, callback: Callable[..., None], enabled: Callable[[], bool] = is_ready
    ) -> Command:
        return Command(
            name, partial(importer.browse_image, f"Choose {description}", callback), icon="folder", enabled=enabled
        )

    return [
        [
            Command("Open...", file_controller.prompt_open, "Ctrl+O"),
            Command("Save", file_controller.save, "Ctrl+S", enabled=is_open),
            Command("Save As...", file_controller.save_as, "Ctrl+Shift+S", enabled=is_open),
            Command("Revert", file_controller.revert_to_disk, enabled=lambda: session.document.path is not None),
        ],
        [
            Command(
                "Import Roto...", importer.browse_roto, "Ctrl+I", hint="Nuke, Silhouette or Shake", enabled=is_ready
            ),
            create_import_command("Add Matte...", "any frame of the wires' matte", importer.add_matte),
            create_import_command(
                "Holdout Matte...",
                "any frame of the holdout",
                importer.set_holdout,
                lambda: bool(session.document.wire),
            ),
            Command(
                "Add Clean Plate...",
                partial(importer.browse_image, "Choose a clean plate", importer.add_clean_plate, movies=False),
                enabled=is_ready,
            ),
        ],
        [
            create_render_command("Render In to Out", "F7", lambda: timeline.marked_range),
            create_render_command("Render All", "F5", lambda: range(timeline.first, timeline.last + 1)),
            create_render_command("Render This Frame", "", lambda: range(timeline.frame, timeline.frame + 1)),
            Command(
                "Review Movie",
                session.review_movie.make_movie,
                "F9",
                hint="Render in to out, save, make a movie of the plate and the result, and open it.",
                enabled=lambda: session.review_movie.can_start,
            ),
            Command("Stop Render", renderer.cancel, enabled=lambda: renderer.is_rendering),
        ],
        _build_qc_commands(session),
    ]


def _build_qc_commands(session: Session) -> list[Command]:
    qc_controller, review = session.qc_controller, session.review

    def can_start() -> bool:
        return qc_controller.can_start and not session.renderer.is_rendering

    def create_acceptance_command(name: str, tooltip: str, accepted: bool, run: Callable[[], None]) -> Command:
        return Command(
            name,
            run,
            hint=tooltip,
            enabled=lambda: bool(review.selected_finding and review.selected_finding.accepted == accepted),
        )

    return [
        Command(
            "Run QC", qc_controller.run_qc, "F8", hint="Save, and tech-check the rendered frames.", enabled=can_start
        ),
        Command(
            "Fix Finding",
            qc_controller.fix_finding,
            "Shift+F8",
            hint="Add or extend the wire that the selected finding reports, render, and run QC again.",
            enabled=lambda: qc_controller.can_fix,
        ),
        create_acceptance_command("Accept Finding", "With the reason given.", False, qc_controller.accept_finding),
        create_acceptance_command(
            "Accept All Like It",
            "Of this check and wire, on any frame.",
            False,
            partial(qc_controller.accept_finding, True),
        ),
        create_acceptance_command("Withdraw Acceptance", "", True, qc_controller.withdraw_acceptance),
        Command("Open QC Report", qc_controller.open_report, enabled=lambda: bool(review.directory)),
        Command(
            "Publish...",
            qc_controller.publish_shot,
            hint="Copy the frames that QC passed to a new version.",
            enabled=can_start,
        ),
    ]
