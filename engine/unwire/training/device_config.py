"""A run's device and precision. They may change on resuming, which is then not bit-exact."""

from dataclasses import dataclass

import cv2
import torch

from unwire.errors import MachineError
from unwire.runtime.devices import validate_device


@dataclass(frozen=True, kw_only=True)
class DeviceConfig:
    device: str = "auto"
    threads: int | None = None
    workers: int = 0
    """Data loader processes. With 0, the training process generates the samples."""
    bfloat16: bool | None = None
    """None enables it if the hardware supports it."""
    compile_kernels: bool = False
    """Whether training on rendered wires first compiles its step, which takes minutes."""

    def initialise_device(self) -> torch.device:
        """Set this process's thread counts, and return the device."""
        validate_device(self.device)
        if self.device == "cuda" and not torch.cuda.is_available():
            raise MachineError("--device cuda: PyTorch finds no GPU, or was built without CUDA")
        if self.threads:
            torch.set_num_threads(self.threads)
            cv2.setNumThreads(self.threads)
        return torch.device("cuda" if self.device != "cpu" and torch.cuda.is_available() else "cpu")

    def uses_bfloat16(self, device: torch.device) -> bool:
        if self.bfloat16 is not None:
            return self.bfloat16
        if device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
