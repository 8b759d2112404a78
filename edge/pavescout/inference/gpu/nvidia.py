"""Lazy imports of NVIDIA's optional libraries. No other module imports them."""

import atexit
import importlib
import shutil
from functools import cache
from pathlib import Path
from typing import Any

from pavescout.errors import PavescoutError
from pavescout.settings import AnalysisSettings

RTX_MODULE_NAME = "tensorrt_rtx"
_MIN_TENSORRT_VERSION = (10, 3)
_GPU_MARKER_PATHS = ("/etc/nv_tegra_release", "/dev/nvidiactl")


def should_use_gpu(settings: AnalysisSettings) -> bool:
    """Return whether to try the GPU, without loading CUDA, which only one process may do."""
    if settings.backend != "best":
        return settings.backend != "cpu"
    return any(Path(path).exists() for path in _GPU_MARKER_PATHS) or bool(shutil.which("nvidia-smi"))


@cache
def load_tensorrt() -> Any:
    """Import and return `tensorrt`, or else `tensorrt_rtx`."""
    import_failure = ""
    for name in ("tensorrt", RTX_MODULE_NAME):
        try:
            module = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if not (isinstance(error, ModuleNotFoundError) and error.name == name):
                import_failure = f" ({name} is there, but does not load: {error})"
            continue
        if name != RTX_MODULE_NAME and tuple(map(int, module.__version__.split(".")[:2])) < _MIN_TENSORRT_VERSION:
            raise PavescoutError(f"TensorRT {module.__version__} is older than 10.3. Install JetPack 7.2 or later.")
        return module
    raise PavescoutError(
        f"TensorRT is not installed{import_failure}. On a Jetson, run `sudo apt install nvidia-jetpack` "
        "and link it into the environment as docs/jetson.md shows. On a PC, run `pip install "
        "tensorrt`, or `pip install tensorrt-rtx`, which needs no GPU to build engines."
    )


@cache
def get_logger() -> Any:
    """Return the process-wide logger. TensorRT retains the first logger, which must never be freed."""
    trt = load_tensorrt()
    return trt.Logger(trt.Logger.ERROR)


@cache
def load_cuda() -> Any:
    """Return pycuda's driver module, with the first GPU's primary context current in the calling thread.

    TensorRT and ONNX Runtime use the primary context too; `pycuda.autoinit` would create a separate one.
    """
    try:
        import pycuda.driver as driver
    except ImportError as error:
        raise PavescoutError(
            f"pycuda does not load ({error}). With CUDA's nvcc on PATH, run `pip install pycuda`."
        ) from error
    try:
        driver.init()
        context = driver.Device(0).retain_primary_context()
        context.push()
    except driver.Error as error:
        raise PavescoutError(
            f"CUDA finds no usable GPU ({error}). Check the driver, and that this user is in the "
            "video and render groups."
        ) from error
    atexit.register(context.pop)  # pycuda aborts if a context is still current at exit
    return driver


def describe_target_device() -> str:
    """Return the device that an engine built on this machine can run on."""
    if load_tensorrt().__name__ == RTX_MODULE_NAME:
        return "any RTX GPU"  # its engines are compiled for the device when they are loaded
    device = load_cuda().Device(0)
    major, minor = device.compute_capability()
    return f"{device.name()} (sm_{major}{minor}, {device.multiprocessor_count} SMs)"
