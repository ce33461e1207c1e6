"""Raformer validation on held-out footage."""

import torch

from unwire.networks.raformer import Raformer
from unwire.training.footage import Clip
from unwire.training.losses import compute_pixel_weights, tone_map
from unwire.training.samples import TILES_PER_SCENE, Batch, BatchDataset
from unwire.training.scenes import Pin


def make_validation_tiles(clips: list[Clip], scene_count: int, pin: Pin | None = None) -> Batch:
    """Use wire masks, six references and a fixed seed, so that runs on the same footage are comparable."""
    return BatchDataset(clips, scene_count, reference_count=6, masks="wire", seed=2**33, plain=True, pin=pin)[0]


@torch.no_grad()
def compute_scene_psnrs(network: Raformer, tiles: Batch) -> torch.Tensor:
    """Return each scene's display-referred PSNR inside the hole, in dB, capped at 50."""
    device = next(network.parameters()).device
    errors = []
    # Fork the RNG, so that the validation interval does not affect training.
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        for start in range(0, len(tiles.frames), TILES_PER_SCENE):
            batch = tiles.select_rows(slice(start, start + TILES_PER_SCENE), device)
            error = tone_map(network(batch.frames, batch.holes).fill) - tone_map(batch.truth)
            weights = compute_pixel_weights(batch)
            errors.append(((error * error).mean(1, keepdim=True) * weights).sum() / weights.sum())
    return -10 * torch.stack(errors).clamp(min=1e-5).log10().cpu()
