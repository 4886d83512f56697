import subprocess
import sys
from pathlib import Path


def test_the_demo_breaks_a_wall_through_a_crash_and_recalls_the_lesson():
    command = [sys.executable, "-m", "examples.demo"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = done.stdout.split("2. The next agent")
    story = ["scripted", "   wall stubborn_check", "kill -9", "  retry ", " broken ", "first is done"]
    assert sorted(story, key=first.index) == story
    assert all(told in second for told in (" recall ", "Decimal", "second is done"))
    assert "Attempt 2" not in second
