"""Running a command on one source or on many shot files. See docs/status.md."""

import os
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit

from unwire.command_events import report_error
from unwire.errors import InputError, MachineError, UnwireError, is_out_of_memory
from unwire.shot import SUFFIX
from unwire.shot.result_names import MOVIE_SUFFIXES
from unwire.status.discovery import find_shots, get_shot_name, is_shot_file_name

SHOT_PLACEHOLDER = "{shot}"

Sources = Annotated[
    list[str],
    Argument(metavar="SOURCE...", help="A plate, such as plate.####.exr; or .unwire shot files, or their directories."),
]
ShotFiles = Annotated[list[str], Argument(metavar="SHOT...", help=".unwire shot files, or directories to search.")]

# Parameters that name one shot's input, by option.
_SINGLE_SHOT_PARAMETERS = {
    "matte": "--matte",
    "roto": "--roto",
    "holdout": "--holdout",
    "clean_plates": "--clean-plate",
    "result": "--result",
}


@dataclass(frozen=True)
class ShotArgument:
    """`source` is a plate or shot file. `result` is the second argument of a command that takes SOURCE RESULT."""

    source: str
    result: str | None = None
    is_in_batch: bool = False
    has_unique_name: bool = True

    def expand_path(self, path: str | os.PathLike[str] | None, default_child: str | None = None) -> str | None:
        """Return an option's `path` with SHOT_PLACEHOLDER replaced by the shot's name.

        In a batch, a path without the placeholder is a directory to which `default_child` is added, or else an error.
        """
        if path is None:
            return None
        template = os.fspath(path)
        if self.is_in_batch and SHOT_PLACEHOLDER not in template:
            if default_child is None or (Path(default_child).suffix and Path(template).suffix in MOVIE_SUFFIXES):
                raise InputError(f"several shots cannot share this path; put {SHOT_PLACEHOLDER} in it", template)
            template = str(Path(template, default_child))
        name = get_shot_name(Path(self.source))
        if not self.has_unique_name:
            raise InputError(f'another shot is also named "{name}", so both would use {template}; run each alone')
        return template.replace(SHOT_PLACEHOLDER, name)


def run_for_each_shot(
    sources: list[str], context: Context, run_shot: Callable[[ShotArgument], str], *, takes_result: bool = False
) -> None:
    """Call `run_shot`, which returns a summary or raises, for a single source or for each shot of a batch.

    A batch continues after a failure, ends with a summary, and exits with the highest exit code. `takes_result` says
    that a single source may be followed by a result sequence.
    """
    single_options = [option for name, option in _SINGLE_SHOT_PARAMETERS.items() if context.params.get(name)]
    # A directory is a plate or a result unless it has shot files.
    is_shots = [is_shot_file_name(x) or (not single_options and bool(find_shots([x]).shot_files)) for x in sources[:2]]
    is_single = len(sources) == 1 and (is_shot_file_name(sources[0]) or not is_shots[0])
    if is_single or (takes_result and len(sources) == 2 and not is_shots[1]):
        run_shot(ShotArgument(*sources))  # type: ignore[arg-type]
        return
    if not any(is_shots):
        raise InputError(f"expected one plate, or {SUFFIX} shot files; quote a name that has spaces", sources[1])
    if single_options:
        raise InputError(f"{single_options[0]} is for one shot; with several, put it in each shot file")
    discovery = find_shots(sources)
    name_counts = Counter(get_shot_name(path).casefold() for path in discovery.shot_files)
    outcomes = [(error.exit_code, str(error.path), error.cause) for error in discovery.errors]
    for index, path in enumerate(discovery.shot_files, 1):
        print(f"== {path} ({index} of {len(discovery.shot_files)})", flush=True)
        argument = ShotArgument(str(path), None, True, name_counts[get_shot_name(path).casefold()] == 1)
        exit_code, summary = _run_catching_errors(run_shot, argument)
        outcomes.append((exit_code, str(path), summary))
    print()
    # Failures come last, where they stay on the screen.
    for exit_code, name, summary in sorted(outcomes, key=lambda outcome: bool(outcome[0])):
        print(f"{'FAILED' if exit_code else 'ok':<6}  {name}: {summary}")
    failure_count = sum(bool(exit_code) for exit_code, _, _ in outcomes)
    print(f"{len(outcomes) - failure_count} of {len(outcomes)} shots succeeded", flush=True)
    if failure_count:
        raise Exit(max(exit_code for exit_code, _, _ in outcomes))


class ShotFailed(Exit):
    """Exits 1 for a failure that has already been printed. `summary` is for a batch's last lines."""

    def __init__(self, summary: str) -> None:
        super().__init__(1)
        self.summary = summary


def _run_catching_errors(run_shot: Callable[[ShotArgument], str], argument: ShotArgument) -> tuple[int, str]:
    """Return the exit code and the summary."""
    try:
        return 0, run_shot(argument)
    except ShotFailed as failure:
        return failure.exit_code, failure.summary
    except BrokenPipeError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            error = MachineError("out of memory", argument.source)
        if isinstance(error, UnwireError):
            report_error(error)
            return error.exit_code, str(error).removeprefix(f"{argument.source}: ")
        traceback.print_exception(error)
        return 1, f"internal error: {error!r}"
