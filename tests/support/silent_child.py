"""An importable entry point for a child process that hangs."""

import time


def run_silent_child(parent_address):
    time.sleep(60)
