"""Fault isolation for the daemon's alert and status stages, which must never stop the survey."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


class StageIsolator:
    def __init__(self) -> None:
        self._logged_faults: set[tuple[str, type[Exception]]] = set()
        self.failed_stages: set[str] = set()
        """The stages whose last run raised an exception."""
        self.storage_error: Exception | None = None
        """The last disk or database error, for the caller to report and clear."""

    @contextmanager
    def isolate_stage(self, stage_name: str) -> Iterator[None]:
        """Suppress any exception. Log its traceback once for each stage and exception type."""
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            self.storage_error = error
        except Exception as error:
            self.failed_stages.add(stage_name)
            if (stage_name, type(error)) not in self._logged_faults:
                self._logged_faults.add((stage_name, type(error)))
                log.exception("The %s stage failed, and the survey continues", stage_name)
        else:
            self.failed_stages.discard(stage_name)
