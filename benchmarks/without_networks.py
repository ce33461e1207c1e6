"""The `unwire` command with networks that return at once, which leaves the CPU's share of a render on a GPU.

    python benchmarks/without_networks.py render shot.unwire

The frames that it writes are not repairs.
"""

import numpy as np

from unwire.__main__ import main
from unwire.runtime.raformer import NetworkOutput, Raformer
from unwire.runtime.refiner import MatteRefiner, RefinedTile


def copy_matte(refiner, planes, matte, valid_mask, slope) -> RefinedTile:
    return RefinedTile(*[matte.astype(np.float32)] * 2)


def average_references(network, stacks) -> list[NetworkOutput]:
    """The fill differs from the plate and has an error, so that regraining does its usual work."""
    outputs = []
    for frames, holes, *_ in stacks:
        scores = np.ones((network.layer_count, len(frames), 16), np.float32)
        flow = np.zeros((len(frames), 2, *frames.shape[2:]), np.float32)
        weights = np.full_like(holes, 1 / len(frames))
        outputs.append(NetworkOutput(frames.mean(0), np.full_like(holes[0], 0.03), scores, scores, flow, weights))
    return outputs


if __name__ == "__main__":
    MatteRefiner.refine_tile = copy_matte
    Raformer.fill_stacks = average_references
    main()
