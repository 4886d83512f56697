"""Sits at a program's terminal: `terminal.py '[[awaited text, keys], ...]' PROGRAM...`. Prints the screen."""

import json
import os
import pty
import re
import select
import signal
import sys
import termios
import time

_STYLE = re.compile(r"\x1b(?:\[[0-9;?<>=]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|\s")


def main(script, command):
    pid, terminal = pty.fork()
    if not pid:
        os.execv(command[0], command)
    termios.tcsetwinsize(terminal, (60, 200))
    raw, deadline = b"", time.monotonic() + 120
    try:
        for awaited, keys in script:
            # A client draws spaces by moving the cursor, so the texts are compared without them.
            while awaited.replace(" ", "") not in _STYLE.sub("", raw.decode(errors="replace")):
                assert time.monotonic() < deadline, f"never saw {awaited!r}"
                raw += os.read(terminal, 1 << 16) if select.select([terminal], [], [], 0.2)[0] else b""
            time.sleep(1)  # A dialog ignores the keys of its first moments.
            os.write(terminal, keys.encode())
    finally:
        os.kill(pid, signal.SIGKILL)
        print(_STYLE.sub("", raw.decode(errors="replace")))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
