"""Skip tests whose external requirements are missing."""

import os

import pytest


def require_or_skip(is_available, reason):
    """Skip the test unless `is_available`. In CI every requirement is installed, so fail instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
