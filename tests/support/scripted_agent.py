"""A scripted agent for `wallbreak run`. Its first argument is a Python expression that says what it does with the
prompt; it keeps each prompt in the folder that PROMPTS names."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

prompt = sys.stdin.read()
kept = Path(os.environ["PROMPTS"])
kept.mkdir(exist_ok=True)
attempt = len(list(kept.glob("*.txt"))) + 1
(kept / f"{attempt:03}.txt").write_text(prompt)
at_wall = "Your reply must have" in prompt


def block(**fields):
    print(f"```wallbreak\n{json.dumps(fields)}\n```")


def write(name, text=""):
    Path(name).write_text(text)


def linger():
    """Works, with a child, until it is killed or a file named `release` appears. It counts in `ticks` meanwhile."""
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
    (kept / "pids.new").write_text(f"{os.getpid()} {child.pid}")
    (kept / "pids.new").rename(kept / "pids")
    while not (kept / "release").exists():
        with (kept / "ticks").open("a") as ticks:
            ticks.write(".")
        time.sleep(0.05)


TABLE = {"why_failed": "nothing made the file", "assumption": "that it exists", "next_attempt": "create the file ok"}
eval(sys.argv[1])
