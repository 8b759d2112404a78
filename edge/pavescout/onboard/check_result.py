"""The result of one preflight check."""

from collections.abc import Callable
from dataclasses import dataclass

from pavescout.errors import PavescoutError


class SkippedCheckError(Exception):
    """Raised by a check that has no evidence to pass or fail on. The message gives the reason."""


@dataclass(frozen=True)
class CheckResult:
    check_name: str
    passed: bool | None  # None if the check was skipped
    message: str


def run_check(check_name: str, check: Callable[[], str] | object, skip_reason: str = "") -> CheckResult:
    """Run `check`, or skip it with `skip_reason` if it is not callable."""
    try:
        if callable(check):
            return CheckResult(check_name, True, check())
    except SkippedCheckError as error:
        skip_reason = str(error)
    except PavescoutError as error:
        return CheckResult(check_name, False, str(error))
    return CheckResult(check_name, None, f"not checked: {skip_reason}")
