"""The names of QC's checks, and of the causes that the `wire` and `damage` checks tell apart."""

from typing import NamedTuple

CHECK_TITLES = {
    "missing": "Missing frame",
    "damaged": "Unreadable frame",
    "repeated": "Repeated frame",
    "stale": "Stale frame",
    "format": "File format",
    "windows": "Windows",
    "channels": "Channels",
    "metadata": "Metadata",
    "outside": "Outside the matte",
    "nan": "NaN or Inf",
    "negative": "Negative values",
    "empty": "Nothing repaired",
    "unmarked": "Unmarked wire",
    "track": "Uncertain track",
    "wire": "Wire left",
    "damage": "Damaged picture",
    "layer": "Other layers",
    "blur": "Blur",
    "grain": "Grain",
    "colour": "Colour step",
    "slip": "Slip",
    "edge": "Visible edge",
    "frozen": "Frozen patch",
    "flicker": "Flicker",
    "detector": "Detector",
}


class Cause(NamedTuple):
    """Findings whose causes share a `family` can be one defect, which shows differently from frame to frame."""

    title: str
    family: str


FAINT, FULL_CONTRAST = "faint", "full contrast"

# The keys are stored in qc.json.
CAUSES = {
    "ghost": Cause("Wire left: ghost", FAINT),
    "streak": Cause("Wire left: streaks", FAINT),
    "narrow": Cause("Wire left: matte too narrow", FAINT),
    "unrepaired": Cause("Wire left: not repaired", FULL_CONTRAST),
    "restored": Cause("Wire left: restored by an override", FULL_CONTRAST),
    "holdout": Cause("Wire left: holdout covers it", FULL_CONTRAST),
    "short": Cause("Wire left: matte too short", FULL_CONTRAST),
    "offset": Cause("Wire left: matte misses it", FULL_CONTRAST),
    "dropped": Cause("Wire left: matte missing", FULL_CONTRAST),
    "unmarked": Cause("Wire left: never marked", FULL_CONTRAST),
    "alpha": Cause("Wire left: in alpha", "alpha"),
    "view": Cause("Wire left: in another view", "view"),
    "repainted": Cause("Damage: repainted without a wire", "repainted"),
    "unsteady": Cause("Damage: unsteady detail", "unsteady"),
}
