"""Imported only by the fork server, to load the application once for all its forks."""

import contextlib
import gc
import importlib
import io
import os
import pkgutil

os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # as for a spawned worker

# Few commands need COLMAP, which those modules import.
_EXCLUDED_NAME_PARTS = ("__main__", "reference", "refinement")

with contextlib.redirect_stderr(io.StringIO()):  # The console must not detect pytest's terminal.
    import pavescout
    import tests.support.fork_server
    import tests.support.reply_cache  # noqa: F401

    for module in pkgutil.walk_packages(pavescout.__path__, "pavescout."):
        if not any(part in module.name for part in _EXCLUDED_NAME_PARTS):
            with contextlib.suppress(ImportError):
                importlib.import_module(module.name)

    from pavescout.pci.charts import load_default_charts
    from pavescout.report.pdf.typography import register_fonts

    # Each of these would otherwise run once in every fork.
    load_default_charts()
    register_fonts()
gc.freeze()
