"""Pavement cracks, marking wear and PCI from a survey drone's photos.

`pavescout.api` is the public interface. All other modules are internal and may change.
"""

import os

# Otherwise importing ONNX Runtime starts its telemetry thread, before any call can disable it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
