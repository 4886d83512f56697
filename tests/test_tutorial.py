import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_tutorial_prints_what_it_shows(machine):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    commands, shown = ("".join(re.findall(rf"^```{kind}\n(.*?)^```", page, re.M | re.S)) for kind in ("sh", "text"))
    env = machine.env | {"TMPDIR": str(machine.project)}
    done = subprocess.run(["sh", "-c", commands], cwd=ROOT, env=env, capture_output=True, text=True, timeout=200)
    assert done.stderr == ""
    rest = done.stdout
    for line in shown.splitlines():
        _, found, rest = rest.partition(line)
        assert found, f"{line}\nis not in\n{done.stdout}"
