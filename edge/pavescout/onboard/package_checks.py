"""Detection of installed packages that provide the same module and so overwrite each other."""

import re
from collections import defaultdict
from importlib.metadata import distributions

import cv2
import numpy as np
import onnxruntime

from pavescout.errors import PavescoutError

_ONNX_RUNTIME_PATTERN = r"onnxruntime(-(gpu|directml|openvino|qnn|rocm|migraphx|silicon|training))?"
_OPENCV_PATTERN = r"opencv(-contrib)?-python(-headless)?"


def check_packages() -> str:
    providers_by_module: dict[str, set[str]] = defaultdict(set)
    for package in distributions():
        name = (package.name or "").lower().replace("_", "-")
        if re.fullmatch(_ONNX_RUNTIME_PATTERN, name):  # one shadows the other's CUDA provider, in any directory
            providers_by_module["onnxruntime"].add(name)
        elif re.fullmatch(_OPENCV_PATTERN, name):
            providers_by_module[str(package.locate_file("cv2"))].add(name)
    if conflicts := [sorted(names) for names in providers_by_module.values() if len(names) > 1]:
        raise PavescoutError(" ".join(map(_format_conflict_message, conflicts)))
    return f"ONNX Runtime {onnxruntime.__version__}, OpenCV {cv2.__version__}, NumPy {np.__version__}"


def _format_conflict_message(package_names: list[str]) -> str:
    names_text, command = " and ".join(package_names), f"pip uninstall {' '.join(package_names)}"
    return f"{names_text} clash. Run `{command}`, then install only {package_names[-1]}."
