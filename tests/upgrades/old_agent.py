"""A user's program, written for 0.1.0 and run by an installed 0.1.0. It never changes: add another.

`leave` stops in the middle of everything, `spool` works through an outage, and `whole` does a job from end to end.
"""

import sys
import time
from pathlib import Path

from wallbreak import Assignment, Settings

TEST = ("bash", {"command": "python -m pytest -q"})
RED = "FAILED tests/test_billing.py::test_rounding - assert 10.0 == 10.01\n1 failed, 11 passed in 0.4s"
EDIT = ("Edit", {"file_path": "billing.py", "old_string": "round(x)", "new_string": "quantize(x)"})
PLAN = {
    "why_failed": "round() on floats loses the half cent",
    "assumption": "that floats can hold prices exactly",
    "next_attempt": "compute the total with Decimal.quantize in billing.py",
}


def do(job, call, result="ok", exit_code=0):
    verdict = job.check(*call)
    assert verdict, verdict.message
    return job.report(*call, result, exit_code=exit_code)


def hit_wall(job):
    for _ in range(3):
        do(job, TEST, RED, 1)
    assert not job.check(*TEST)


def fix(job):
    do(job, EDIT)
    do(job, TEST, "12 passed in 0.4s")
    verdict = job.finish("The totals are rounded as the spec says.")
    assert verdict, verdict.message


def ask(job):
    hit_wall(job)
    job.stuck(need_person=True, question="which rounding rule applies")


def write(job, name):
    with job.writing(name) as path:
        path.write_text("changed\n")


def leave():
    with Assignment("Round the totals", id="walled") as job:
        hit_wall(job)
    with Assignment("Round the refunds", id="retrying") as job:
        hit_wall(job)
        assert job.stuck(**PLAN)
    with Assignment("Round the taxes", id="asking") as job:
        ask(job)
    with Assignment("Round the fees", id="paused") as job:
        do(job, EDIT)
    # Nobody answers for the outside process, so the BREAK stays open.
    patient = {"recovery_timeout": 300}
    with Assignment("Build the package", id="build", partners=["outside"], policy=patient) as build:
        write(build, "build.txt")
        with Assignment("Ship the package", id="ship", depends_on=["build"], policy=patient) as ship:
            write(ship, "ship.txt")
        build.announce("permanent", "the release was withdrawn")


def spool():
    with Assignment("Round the tips", id="spooled", settings=Settings(timeout=0.5)) as job:
        for number in range(5):
            do(job, ("bash", {"command": f"cat part{number}.py"}), f"part {number}")
        job.note("The rule is in part3.py.", "checkpoint", next_action="change the rule in part3.py")


def whole():
    with Assignment("Round the credits", id="old-wall") as job:
        hit_wall(job)
        assert job.stuck(**PLAN)
        write(job, "old.txt")
        fix(job)
    with Assignment("Round the debits", id="old-question") as job:
        ask(job)
        Path("asked").touch()
        job.wait()
        assert "half up" in job.check(*EDIT).message + job.mail()
        fix(job)
    with Assignment(id="old-paused") as job:
        assert not job.check(*EDIT)
        Path("refused").touch()
        while not job.check(*EDIT):
            time.sleep(0.2)
        fix(job)


if __name__ == "__main__":
    {"leave": leave, "spool": spool, "whole": whole}[sys.argv[1]]()
