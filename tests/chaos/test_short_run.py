import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos import disk
from tests.chaos.faults import FULL_DISK, WEIGHTS
from tests.chaos.protections import PROTECTIONS

pytestmark = pytest.mark.timeout(900)


def chaos(*args):
    command = [sys.executable, "-m", "tests.chaos", *args]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as run:
        try:
            report, _ = run.communicate()
        finally:
            run.terminate()  # It then ends its own processes.
    return run.returncode, report


def test_nothing_is_lost_doubled_or_stuck_after_every_kind_of_fault():
    kinds = [kind for kind in WEIGHTS if kind != FULL_DISK or disk.possible()]
    code, report = chaos("--faults", str(len(kinds)))
    assert code == 0, report
    assert [kind for kind in kinds if f"{' '.join(kind)} 1" not in report] == []
    if FULL_DISK not in kinds:
        pytest.skip("All passed but the full disk, which needs `unshare --mount`.")


def test_the_checker_notices_each_protection_that_is_taken_out():
    """The other three would each hide one of these, so they need runs of their own."""
    without = PROTECTIONS.keys() - {"spool", "fault-notice", "approval"}
    code, report = chaos("--faults", "0", "--without", *without)
    assert code == 1
    assert [name for name in without if PROTECTIONS[name].missed not in report] == [], report
