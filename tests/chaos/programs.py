"""What the forked processes run.

A fork server imports this once, so each start costs milliseconds where the imports take seconds. The processes are
real, and `wallbreak` is the real program from its `main` on.
"""

import fcntl
import multiprocessing
import os
import signal
import sys
import threading
from pathlib import Path

import apprise

import wallbreak.cli.run
import wallbreak.cli.server
from tests.chaos import protections

apprise.Apprise.instantiate("json://127.0.0.1/")  # Loads its services, and sends nothing.

_WAL_LOCKS = (8, 120)
"""The length and offset of the locks in SQLite's -shm file: the writer's, and every reader's."""


def enter(folder, log, program, *args):
    os.setsid()
    os.chdir(folder)
    with Path(log).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    threading.Thread(target=_die_with_the_driver, daemon=True).start()
    protections.take_out()
    program(*args)


def _die_with_the_driver():
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGKILL)


def command(*args):
    sys.argv = ["wallbreak", *args]
    wallbreak.cli.main()


def lock_store(store, taken):
    """Keeps every other process from reading or writing the store, until it is killed."""
    with Path(f"{store}-shm").open("r+b") as index:
        fcntl.lockf(index, fcntl.LOCK_EX, *_WAL_LOCKS)
        Path(taken).touch()
        signal.pause()
