"""Calls a function in a fork that is killed at a repeatable point."""

import os
import signal
import sys
import traceback
import warnings
from itertools import count

from sqlite_utils import Database


def call_until_killed(function, kill_point):
    """SIGKILL the call at its `kill_point`th SQL statement or file operation. Return False if it finished first."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The child uses no inherited thread.
        pid = os.fork()
    if pid:
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert exit_code in (0, -signal.SIGKILL), f"exit_code={exit_code}"
        return exit_code != 0
    operation_numbers, execute = count(1), Database.execute

    def count_operation():
        if next(operation_numbers) == kill_point:
            os.kill(os.getpid(), signal.SIGKILL)

    def execute_counted(*arguments):
        count_operation()
        return execute(*arguments)

    try:
        signal.alarm(300)
        Database.execute = execute_counted
        sys.addaudithook(lambda event, _: event in ("open", "os.rename", "os.remove") and count_operation())
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
