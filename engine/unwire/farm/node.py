"""A task's process settings. This module imports no NumPy, so that threads can be limited before it loads."""

import os

from unwire.concurrency import get_core_count

_GRANT_VARIABLES = ("CUE_THREADS", "SLURM_CPUS_PER_TASK")


def get_granted_cores(requested: int | None = None) -> int:
    """Return the minimum of `requested`, the scheduler's grant, the CPU affinity and the cgroup quotas."""
    grants = [int(text) for name in _GRANT_VARIABLES if (text := os.environ.get(name, "")).isdecimal()]
    return min(filter(None, [requested, get_core_count(), *grants]))


def select_granted_gpus() -> str | None:
    """Limit CUDA to the GPUs that OpenCue reserved, before any library initialises it. Return the visible GPUs."""
    granted = [index for index in os.environ.get("CUE_GPU_CORES", "").split(",") if index.isdecimal()]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    # A studio's wrapper may already have made another choice.
    if granted and (visible is None or set(granted) <= set(visible.split(","))):
        # RQD numbers the GPUs as nvidia-smi does, whereas CUDA's default order is fastest first.
        os.environ.update(CUDA_VISIBLE_DEVICES=",".join(granted), CUDA_DEVICE_ORDER="PCI_BUS_ID")
    return os.environ.get("CUDA_VISIBLE_DEVICES")


def select_colour_config(config: str) -> None:
    """Override the node's $OCIO, for this process and its children. An empty `config` selects the built-in one."""
    os.environ["OCIO"] = config
