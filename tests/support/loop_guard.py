"""Logs an error, which fails the test, when a server starts a process or opens a database on its event loop.

Each test's `sitecustomize` runs this file in every server.
"""

import functools
import logging
import sys
import threading
import traceback

import trio

_SLOW_CALLS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty", "sqlite3.connect"}


class LoopGuard(trio.abc.Instrument):
    def __init__(self):
        self._thread = threading.get_ident()
        self._task = None

    def before_task_step(self, task):
        self._task = task

    def after_task_step(self, task):
        self._task = None

    def audit(self, event, arguments):
        if event in _SLOW_CALLS and self._task and threading.get_ident() == self._thread:
            logging.error("%s on the event loop, in %s:\n%s", event, self._task.name, "".join(traceback.format_stack()))


def run_guarded(run, *arguments, **options):
    guard = LoopGuard()
    sys.addaudithook(guard.audit)
    return run(*arguments, instruments=[guard], **options)


trio.run = functools.partial(run_guarded, trio.run)
