"""Rejection of back ends whose outputs diverge from the CPU's."""

import numpy as np
import pytest

from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.gpu import selection
from pavescout.inference.model_loading import load_models
from pavescout.onboard.hardware_checks import HardwareChecks
from pavescout.settings import AnalysisSettings, Settings


class ScaledBackend(OnnxRuntimeBackend):
    """A back end that multiplies every output by `factor`."""

    def __init__(self, model, factor):
        super().__init__(model)
        self.name, self._factor = "a faulty GPU", factor

    def run_tiles(self, tiles):
        return ([output * self._factor for output in outputs] for outputs in super().run_tiles(tiles))


@pytest.mark.parametrize(("factor", "expected_kind"), [(1, "tensorrt"), (0, "cuda"), (np.nan, "cuda")])
def test_backend_that_diverges_from_cpu_is_skipped(monkeypatch, factor, expected_kind):
    model = load_models(AnalysisSettings())["crack_segmentation"]
    monkeypatch.setattr(selection, "_create_tensorrt_backend", lambda model, _: ScaledBackend(model, factor))
    monkeypatch.setattr(selection, "_create_cuda_backend", lambda model, _: ScaledBackend(model, 1))
    selected = selection.select_backend(model, AnalysisSettings(backend="tensorrt"))
    assert selected.kind == expected_kind
    reason = "a faulty GPU differs from the CPU by 100.0%, and its limit is 2%."
    assert selected.rejection_reasons == [reason] * (expected_kind == "cuda")


@pytest.mark.parametrize(
    ("precision", "factor", "expected_kind"),
    [
        ("fp32", 0.985, "cpu"),
        ("fp16", 0.985, "tensorrt"),
        ("fp16", 0.95, "cpu"),
        ("int8", 0.95, "tensorrt"),
        ("int8", 0.8, "cpu"),
    ],
)
def test_backend_is_held_to_the_limit_of_its_precision(monkeypatch, precision, factor, expected_kind):
    model = load_models(AnalysisSettings())["crack_segmentation"]
    for factory_name in ("_create_tensorrt_backend", "_create_cuda_backend"):
        monkeypatch.setattr(selection, factory_name, lambda model, _: ScaledBackend(model, factor))
    settings = AnalysisSettings(backend="tensorrt", precision=precision)
    assert selection.select_backend(model, settings).kind == expected_kind


def test_doctor_detects_small_divergence(monkeypatch):
    monkeypatch.setattr(selection, "_create_cuda_backend", lambda model, _: ScaledBackend(model, 0.95))
    monkeypatch.setattr(selection, "compute_divergence", lambda *_: 0)  # a fault that the probe tile does not show
    checks = HardwareChecks(Settings(analysis=AnalysisSettings(backend="cuda")))
    checks.check_models()
    assert "a faulty GPU runs cracks" in checks.check_backends()
    with pytest.raises(PavescoutError, match=r"drifts 5\.0% from the CPU"):
        checks.check_backend_divergence()
