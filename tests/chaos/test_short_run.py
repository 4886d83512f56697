import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos.faults import WEIGHTS


@pytest.mark.timeout(900)
def test_nothing_is_lost_doubled_or_stuck_after_every_kind_of_fault():
    command = [sys.executable, "-m", "tests.chaos", "--faults", str(len(WEIGHTS))]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as run:
        try:
            report, _ = run.communicate()
        finally:
            run.terminate()  # It then ends its own processes.
    assert run.returncode == 0, report
    assert [kind for kind in WEIGHTS if f"{' '.join(kind)} 1" not in report] == []
