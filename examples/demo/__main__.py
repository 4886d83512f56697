"""Runs the demo with the real `wallbreak` program, in a temporary home that it removes afterwards."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console

from wallbreak.local.resident import Resident

HERE = Path(__file__).parent
GOAL = "Make the billing total round half a cent up"
console = Console(highlight=False)


class Demo:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.resident = Resident(folder / "home")
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("WALLBREAK", "TEMPORAL"))
        }
        self.env = inherited | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "WALLBREAK_HOME": str(self.resident.home),
            "WALLBREAK_PROJECT": "shop",
            "WALLBREAK_EMBEDDING_MODEL": "none",
        }

    def drive(self, id: str, *, kill_at_wall: bool) -> None:
        project = shutil.copytree(HERE / "project", self.folder / id)
        shutil.copy(HERE / "agent.py", project / "scripted_agent.py")
        console.print(f'[bold]$ wallbreak run "{GOAL}" --done "python -m unittest" -- python scripted_agent.py')
        command = ["wallbreak", "run", GOAL, "--id", id, "--no-wait", "--done", "python -m unittest"]
        command += ["--", "python", "scripted_agent.py"]
        with subprocess.Popen(command, cwd=project, env=self.env, stdout=subprocess.PIPE, text=True) as run:
            for line in run.stdout or ():
                print(line, end="", flush=True)
                if kill_at_wall and line.lstrip().startswith("wall ") and (pid := self.resident.worker.pid()):
                    os.kill(pid, signal.SIGKILL)
                    console.print(f"[bold red]   demo kill -9 {pid}: the worker is dead, with the wall open")
                    kill_at_wall = False
        if run.returncode:
            sys.exit(f"The demo failed: wallbreak run exited {run.returncode}.")

    def show(self, id: str) -> None:
        console.print(f"\n[bold]$ wallbreak show {id}")
        subprocess.run(["wallbreak", "show", id], cwd=self.folder, env=self.env, check=True)


def main() -> None:
    console.print("The agent is [bold]scripted[/]. Its edits, the tests, Temporal and the crash are real.\n")
    with tempfile.TemporaryDirectory() as folder:
        demo = Demo(Path(folder))
        try:
            console.rule("1. An agent meets a wall and breaks it, though the worker is killed", align="left")
            demo.drive("first", kill_at_wall=True)
            demo.show("first")
            console.print()
            console.rule("2. The next agent gets the same bug, and the lesson", align="left")
            demo.drive("second", kill_at_wall=False)
        finally:
            demo.resident.stop()


if __name__ == "__main__":
    main()
