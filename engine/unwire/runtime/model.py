"""The base class for an ONNX model written by `unwire train` and opened on a device."""

import abc
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats
from unwire.plates.image import compute_file_digest
from unwire.runtime.devices import Inputs, create_cpu_session, validate_device
from unwire.runtime.gpu import Gpu, Graph, NoGpuError, open_gpu
from unwire.runtime.model_format import KNOWN_FORMATS

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
_DIGEST_LENGTH = 16


def compute_model_digest(path: Path) -> str:
    """Return the `Model.digest` of the file at `path`, without loading it."""
    return compute_file_digest(path)[:_DIGEST_LENGTH]


class Model(abc.ABC):
    """`runtime` is one of `gpu.RUNTIMES`. The default on CUDA is the first that works."""

    NAME: str
    """The network's name in messages."""
    OUTPUTS: Sequence[str]
    GPU_BATCH_SIZE = 1
    ALLOWS_REDUCED_PRECISION = False

    def __init__(self, path: Path, device: str, runtime: str | None = None) -> None:
        validate_device(device)
        self.path = path
        try:
            model = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the model: {error.strerror}", path) from error
        self.digest = hashlib.sha256(model).hexdigest()[:_DIGEST_LENGTH]
        self._session = create_cpu_session(model, path)
        self._input_names = {node.name for node in self._session.get_inputs()}
        version = self._session.get_modelmeta().custom_metadata_map.get("unwire/format")
        if version is None or not set(self.OUTPUTS) <= {output.name for output in self._session.get_outputs()}:
            raise InputError(f"not a {self.NAME} model made by `unwire train`", path)
        if version not in KNOWN_FORMATS:
            raise InputError(f"the model has format {version}, which needs a newer Unwire", path)
        self.gpu: Gpu | None = None
        self.cuda_error: str | None = None
        """Why `auto` fell back to the CPU where a GPU was expected. Callers must report it."""
        if device != "cpu":
            self._try_gpu(model, runtime, required=device == "cuda")
        self.device = "cuda" if self.gpu else "cpu"
        self.batch_size = self.GPU_BATCH_SIZE if self.gpu else 1
        """The maximum number of rows in one inference."""

    @property
    def takes_strips(self) -> bool:
        return "slope" in self._input_names

    def _make_slope_input(self, slope: float) -> Inputs:
        return {"slope": np.array(slope, np.float32)} if self.takes_strips else {}

    def _try_gpu(self, model: bytes, runtime: str | None, required: bool) -> None:
        graph = Graph(
            path=self.path,
            model=model,
            shapes={node.name: node.shape for node in self._session.get_inputs()},
            outputs=self.OUTPUTS,
            batch_size=self.GPU_BATCH_SIZE,
            reduced_precision=self.ALLOWS_REDUCED_PRECISION,
        )
        try:
            self.gpu = open_gpu(graph, runtime, lambda: (inputs := self._make_test_inputs(), self._run([inputs])[0][0]))
        except NoGpuError as error:
            if required:
                error.cause = f"--device cuda: {error.cause}"
                raise
            self.cuda_error = error.cause if error.should_warn else None

    def _run(self, rows: list[Inputs]) -> list[list[Floats]]:
        if self.gpu:
            return self.gpu(rows)
        batches = ({name: array[None] for name, array in row.items()} for row in rows)
        return [[array[0] for array in self._session.run(self.OUTPUTS, batch)] for batch in batches]

    @abc.abstractmethod
    def _make_test_inputs(self) -> Inputs:
        """Return the inputs on which a GPU must match the CPU before it is used."""
