"""The complete MumPy network."""

import torch
from torch import Tensor, nn

from unwire.networks.mumpy.config import SWITCHES, MumpyConfig
from unwire.networks.mumpy.decoder import Decoder
from unwire.networks.mumpy.encoder import Encoder, GlobalEncoder
from unwire.networks.mumpy.front import FrontEnd


class Mumpy(nn.Module):
    def __init__(self, config: MumpyConfig) -> None:
        super().__init__()
        self.config = config
        self.bfloat16_layers = False
        self.front = FrontEnd(config)
        self.encoder = Encoder(config, self.front.channels)
        self.global_encoder = GlobalEncoder(config)
        self.decoder = Decoder(config, self.front.frequency_channels)

    def forward(self, frames: Tensor, switches: Tensor | None = None) -> Tensor:
        """Scene-linear frames [B, 3, 3, tile, tile] to logits [B, 1, tile, tile] for the middle one.

        `switches` [B, 4] are 1 for each of SWITCHES that is on, and 0 for one that is off.
        """
        if switches is None:
            switches = frames.new_ones(len(frames), len(SWITCHES))
        images, frequency = self.front(frames)
        with torch.autocast(frames.device.type, torch.bfloat16, enabled=self.bfloat16_layers):
            levels = self.encoder(images, switches)
            return self.decoder(levels, self.global_encoder(levels[-1]), frequency).float()
