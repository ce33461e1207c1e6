"""Progress display: a bar on a terminal, and one line per frame otherwise."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

from unwire.command_events import emit_event, report_note

if TYPE_CHECKING:
    from unwire.render import Event


def show_progress(events: Iterator[Event], verb: str, *, show_path: bool = True) -> str:
    """Consume and display `events`, and return a summary that starts with `verb`, such as "rendered"."""
    from unwire.plates.sequence import describe_frames
    from unwire.render import FrameDone, Notice, Started

    start_time = time.monotonic()
    written_count = 0
    last_path = None
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.closing(events))  # type: ignore[type-var]
        for event in events:
            if isinstance(event, Notice):
                report_note(event.text)
            elif isinstance(event, Started):
                if event.current:
                    current_count = _format_frame_count(len(event.current))
                    print(f"Up to date: {current_count} ({describe_frames(event.current)})", flush=True)
                if event.todo:
                    plate = f"; plate {event.plate}" if event.plate else ""
                    print(f"Frames {describe_frames(event.todo)} on {event.device}{plate}", flush=True)
                    display = _show_bar if sys.stdout.isatty() else _show_lines
                    report_frame = stack.enter_context(display(len(event.todo), event.device))
            elif isinstance(event, FrameDone):
                written_count += 1
                last_path = event.path
                report_frame(event.frame)
    details = f" in {time.monotonic() - start_time:.1f} s" if last_path else ""
    details += f", the last to {last_path}" if last_path and show_path else ""
    summary = f"{verb.capitalize()} {_format_frame_count(written_count)}"
    print(summary + details, flush=True)
    return summary


def run_with_progress[Result](result_type: type[Result], events: Iterator[Event | Result], verb: str) -> Result:
    """Display the progress in `events`, and return the last event of `result_type`."""
    results: list[Result] = []

    def filter_progress() -> Iterator[Event]:
        with contextlib.closing(events):  # type: ignore[type-var]
            for event in events:
                if isinstance(event, result_type):
                    results.append(event)
                else:
                    yield event  # type: ignore[misc]

    show_progress(filter_progress(), verb, show_path=False)
    return results[-1]


def print_note(text: str) -> None:
    report_note(text)


def _format_frame_count(count: int) -> str:
    return f"{count} frame{'' if count == 1 else 's'}"


@contextlib.contextmanager
def _show_bar(total: int, device: str) -> Iterator[Callable[[int], None]]:
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(
        "{task.description}", *columns, "left", speed_estimate_period=300, refresh_per_second=4
    ) as bar:
        task = bar.add_task(device, total=total)
        yield lambda frame: bar.update(task, advance=1, description=f"{device}, frame {frame}")


@contextlib.contextmanager
def _show_lines(total: int, device: str) -> Iterator[Callable[[int], None]]:
    start_time = time.monotonic()
    counts = iter(range(1, total + 1))

    def report_frame(frame: int) -> None:
        done_count = next(counts)
        remaining = timedelta(seconds=round((time.monotonic() - start_time) * (total - done_count) / done_count))
        print(f"frame {frame}: {done_count}/{total} on {device}, {remaining} left", flush=True)
        emit_event("progress", frame=frame, done=done_count, total=total)

    yield report_frame
