"""`unwire status`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from unwire.cli import options
from unwire.cli.batch import ShotFiles


def report_status(
    shots: ShotFiles,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    page: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Also write an HTML page, with thumbnails.")
    ] = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """List each shot's frames, open QC findings and published version, the worst shot first."""
    from unwire.shot.paths import expand_user
    from unwire.status import formats
    from unwire.status.show import read_statuses

    if page:
        formats.check_page_path(page := expand_user(page), overwrite)
    statuses = read_statuses(shots, with_thumbnails=page is not None, process_count=threads)
    print(formats.format_json(statuses) if as_json else formats.format_table(statuses))
    if page:
        formats.write_page(page, statuses)
        print(f"Wrote {page}", file=sys.stderr if as_json else sys.stdout)
