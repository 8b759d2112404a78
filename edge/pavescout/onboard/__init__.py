"""The flight daemon behind `pavescout run`, with its pilot alerts, replay and preflight checks."""
