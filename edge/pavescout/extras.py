"""Error reporting for optional dependencies that are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pavescout.errors import PavescoutError


@contextmanager
def require_extra(name: Literal["export", "laptop", "train"]) -> Iterator[None]:
    """Convert an ImportError in the block into an instruction to install the extra `name`."""
    try:
        yield
    except ImportError as error:
        raise PavescoutError(f"This needs {error.name}. In the checkout, run: pip install '.[{name}]'") from error
