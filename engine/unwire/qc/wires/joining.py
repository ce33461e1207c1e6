"""Splitting polylines at corners, and joining the pieces of one wire across gaps."""

import numpy as np

from unwire.qc.wires.polylines import Points, compute_tangents, list_runs, smooth_points

_CHORD_LENGTH = 16
_MAX_TURN = np.radians(13)
_END_LENGTH = 48
_MAX_OFFSET, _MAX_DRIFT = 3.5, 0.05
"""How far a piece may lie from the continuation of another: in pixels, and for each pixel of the gap."""


def split_at_corners(points: Points, min_length: int) -> list[slice]:
    """Return the parts of `points`, which are 1 px apart, that have no corner."""
    smooth = smooth_points(points, 6)
    chords = smooth[_CHORD_LENGTH:] - smooth[:-_CHORD_LENGTH]
    is_straight = np.ones(len(points), bool)
    turns = np.angle(chords[_CHORD_LENGTH:] * chords[:-_CHORD_LENGTH].conj())
    is_straight[_CHORD_LENGTH : _CHORD_LENGTH + len(turns)] = np.abs(turns) < _MAX_TURN
    return list_runs(is_straight, min_length)


def measure_gap(first: Points, second: Points) -> float:
    """Return the gap from the end of `first` to the start of `second`, or infinity if they are not in line."""
    ends = first[-_END_LENGTH:], second[:_END_LENGTH]
    directions = [(end[-1] - end[0]) / (abs(end[-1] - end[0]) or 1) for end in ends]
    # The longer piece has the more reliable direction.
    direction = directions[0] * len(first) + directions[1] * len(second)
    gap = (second[0] - first[-1]) * direction.conjugate() / (abs(direction) or 1)
    is_parallel = abs(np.angle(directions[1] * directions[0].conjugate())) < _MAX_TURN
    is_in_line = gap.real > -min(_END_LENGTH, len(second) / 2) and abs(gap.imag) <= _MAX_OFFSET + _MAX_DRIFT * abs(
        gap.real
    )
    return max(gap.real, 0) if is_parallel and is_in_line else np.inf


def join_pieces(pieces: list[Points], max_gap: float) -> list[tuple[list[int], Points]]:
    """Return chains of `pieces`, as their indices and their points. A gap is at most twice its chain's length."""
    starts = np.array([piece[::step][0] for piece in pieces for step in (1, -1)])
    directions = np.array([compute_tangents(piece[::step][:_END_LENGTH])[0] for piece in pieces for step in (1, -1)])
    is_free = np.ones(len(starts), bool)
    chains = []
    for seed in sorted(range(len(pieces)), key=lambda index: -len(pieces[index])):
        if not is_free[2 * seed]:
            continue
        indices, points = [seed], pieces[seed]
        is_free[2 * seed : 2 * seed + 2] = False
        for _ in range(2):
            while True:
                limit = min(max_gap, 2 * len(points))
                is_parallel = (directions * compute_tangents(points[-_END_LENGTH:])[-1].conjugate()).real > 0.9
                near = np.flatnonzero(is_free & is_parallel & (np.abs(starts - points[-1]) <= limit)).tolist()
                oriented = {end: pieces[end // 2][:: -1 if end % 2 else 1] for end in near}
                gap, end = min(((measure_gap(points, oriented[end]), end) for end in near), default=(np.inf, 0))
                if gap > limit:
                    break
                is_beyond = ((oriented[end] - points[-1]) * directions[end].conjugate()).real > 0
                indices, points = [*indices, end // 2], np.concatenate([points, oriented[end][is_beyond]])
                is_free[end // 2 * 2 : end // 2 * 2 + 2] = False
            points = points[::-1]
        chains.append((indices, points))
    return chains
