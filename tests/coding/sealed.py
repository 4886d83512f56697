"""A network namespace with nothing but loopback, in which real clients, Wallbreak and the mock model run."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).parents[2]
UNSHARE = ["unshare", "--map-root-user", "--net"]


class Sealed:
    def __init__(self):
        command = [*UNSHARE, sys.executable, "-m", "tests.coding.sealed"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._inside = subprocess.Popen(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, text=True, **pipes)
        self.model = f"http://127.0.0.1:{json.loads(self._inside.stdout.readline())}"

    def run(self, argv, cwd, env, steps=()):
        """Runs a command with exactly this environment. `requests` has the history that came with each step."""
        order = {"argv": list(map(str, argv)), "cwd": str(cwd), "env": env, "steps": list(steps)}
        print(json.dumps(order), file=self._inside.stdin, flush=True)
        return SimpleNamespace(**json.loads(self._inside.stdout.readline()))

    def close(self):
        self._inside.communicate()


def _serve():
    from tests.coding.mock_model import MockModel

    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    set_flags, up = 0x8914, 0x1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH14x", b"lo", up))
    model = MockModel()
    print(model.server_port, flush=True)
    for line in sys.stdin:
        order = json.loads(line)
        model.play(order["steps"])
        done = subprocess.run(
            ["timeout", "--kill-after=5", "200", *order["argv"]],
            cwd=order["cwd"], env=order["env"], stdin=subprocess.DEVNULL, capture_output=True, text=True,
        )  # fmt: skip
        result = {"code": done.returncode, "out": done.stdout, "err": done.stderr}
        print(json.dumps(result | {"requests": model.requests, "unplayed": model.steps}), flush=True)


if __name__ == "__main__":
    _serve()
