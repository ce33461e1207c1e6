"""T-PatchGAN: classifies overlapping spatio-temporal patches as real or inpainted."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from unwire.networks.blocks import LEAKY_SLOPE


class TemporalPatchDiscriminator(nn.Module):
    """Six 3D convolutions, the first five with spectral norm. `channels` 32 is the paper's size."""

    def __init__(self, channels: int = 32) -> None:
        super().__init__()
        widths = [3, channels, 2 * channels, *[4 * channels] * 4]
        *hidden, last = (nn.Conv3d(*pair, (3, 5, 5), (1, 2, 2), (1, 2, 2)) for pair in pairwise(widths))
        self.body = nn.Sequential(
            *(nn.Sequential(spectral_norm(layer), nn.LeakyReLU(LEAKY_SLOPE)) for layer in hidden), last
        )

    def forward(self, clips: Tensor) -> Tensor:
        """Clips [B, T, 3, H, W] to logits [B, C, T, H / 64, W / 64]; high means real."""
        return self.body(clips.transpose(1, 2))
