"""Frame ranges in command-line options."""

from unwire import shot


def parse_range_option(text: str) -> shot.Frames:
    """Accept what `--frames` accepts, and ranges that are open at "start" or "end"."""
    from unwire.plates.sequence import parse_frames

    if "start" in text or "end" in text:
        return shot.parse_ranges(text)
    return shot.combine_ranges(shot.runs(parse_frames(text)))
