"""Runs a `wallbreak` command in a process of its own, forked from one that has already imported the program.

Imports take nine tenths of a short command's time. `Machine.spawn` starts the program from nothing.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pytest", "wallbreak.store", *(f"wallbreak.cli.{name}" for name in ("run", "show", "inbox", "server", "audit"))]
)


def run(args, *, cwd, env, stdin, timeout):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = _CONTEXT.Process(target=_main, args=(args, cwd, env, streams))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(args, timeout)
        return subprocess.CompletedProcess(args, process.exitcode, *(path.read_text() for path in streams[1:]))


def _main(args, cwd, env, streams):
    from wallbreak.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.argv, sys.stdin = ["wallbreak", *args], os.fdopen(0)
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # A forked process leaves without them.
