"""Mission planning, coverage, the go/re-fly verdict and status.json."""
